"""Decides what starts next, and hands that to threads."""
