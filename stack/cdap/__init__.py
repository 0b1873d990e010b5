"""CDAP's pipeline document: its graph, its macros and the schema rules of its plugins."""
