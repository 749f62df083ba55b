"""What a change reaches and weakens, for `review`."""
