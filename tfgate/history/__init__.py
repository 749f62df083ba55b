"""What the record says, for `status`, `why`, `history` and `logs`."""
