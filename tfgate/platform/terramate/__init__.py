"""The order that Terramate declares between root modules."""
