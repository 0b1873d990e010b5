"""The commands that run on the local workspace, and their output."""
