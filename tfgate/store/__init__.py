"""The record: journal, receipts, approvals, artifacts and claims."""
