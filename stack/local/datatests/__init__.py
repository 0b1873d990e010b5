"""Data tests: input rows, and the expected rows and rejects."""
