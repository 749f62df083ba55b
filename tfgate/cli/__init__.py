"""One small file a command: wiring, printing and exit codes."""
