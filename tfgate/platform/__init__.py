"""Where a platform graph comes from."""
