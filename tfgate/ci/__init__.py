"""Writes CI pipelines, and serves their jobs on GitHub and GitLab."""
