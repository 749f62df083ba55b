"""Child processes, with their environment, logs and signals."""
