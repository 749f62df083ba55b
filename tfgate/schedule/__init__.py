"""The pure scheduler: outcomes in, what starts next out."""
