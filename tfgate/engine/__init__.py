"""Drives Terraform or OpenTofu for one stack. It knows nothing of runs."""
