"""The `fusion` command. Each command's implementation is imported lazily, so that start-up stays fast."""
