"""From the manifest to a validated graph, and the audit of that graph against the code."""
