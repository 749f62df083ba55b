"""What the record says, for `status` and `why`."""
