"""Converts Studio pipelines to specs."""
