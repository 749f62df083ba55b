"""Whether a change goes through: policy, review files, approvals and the state on record."""
