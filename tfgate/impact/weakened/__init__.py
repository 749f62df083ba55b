"""What a change takes away from the gates. An edit whose direction cannot be told is reported too."""
