"""Compiles a spec to CDAP JSON, and to a description of the resources that it requires."""
