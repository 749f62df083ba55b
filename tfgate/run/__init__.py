"""One run of a platform: its selection, its stages' turns and its recovery."""
