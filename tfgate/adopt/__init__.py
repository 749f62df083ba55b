"""Writes and edits the manifest, for `init` and `check --fix`."""
