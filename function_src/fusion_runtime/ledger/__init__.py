"""The stack's persistent state, in its state bucket. docs/operations-reference.md describes the format."""
