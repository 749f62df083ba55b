"""The project's files, from the working tree or from git objects."""
