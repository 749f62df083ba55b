"""Reads Terraform code with no engine, and gives what each stack provides and consumes."""
