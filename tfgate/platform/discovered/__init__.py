"""The platform that the code implies, where there is no manifest."""
