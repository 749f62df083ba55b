"""Terragrunt units as a source of the platform. Nothing is run and nothing is fetched."""
