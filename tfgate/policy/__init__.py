"""Pure verdicts on a plan: policy, and the comparison with what was reviewed."""
