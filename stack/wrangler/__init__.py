"""Wrangler's directives and expressions, compiled to schemas and to DuckDB SQL."""
