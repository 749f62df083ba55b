"""The platform that tfgate.hcl declares."""
