"""Column types and their representations in CDAP, BigQuery and DuckDB."""
