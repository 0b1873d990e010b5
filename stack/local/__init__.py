"""Local runs: the workspace, input files, run history and data tests."""
