"""Holds the declared graph against the code, and gives the findings."""
