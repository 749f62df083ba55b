"""HCL: syntax, values, the evaluator and its functions."""
