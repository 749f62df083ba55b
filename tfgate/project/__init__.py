"""A platform together with its stacks' facts and its findings: what every command starts from."""
