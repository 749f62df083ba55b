"""A stack's plan with the values that the stacks above it will have, made in a private copy of its code."""
