"""One fingerprint of a stage, and one diff of two: the answer to "has this stage changed?"."""
