"""Compares the declared graph with the code, and gives the findings."""
