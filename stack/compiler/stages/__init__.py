"""Compiles the sources, steps, sinks and actions of a spec to CDAP stages."""
