"""What the engines mean: modules, state addresses, DOT, plans and state."""
