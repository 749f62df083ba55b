"""What the engines write and name: plans, states, state addresses, lock files and DOT."""
