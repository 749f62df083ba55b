"""Findings, graphs and runs as text for people and machines."""
