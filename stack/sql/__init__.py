"""SQL quoting, parsing, transpilation and column lineage."""
