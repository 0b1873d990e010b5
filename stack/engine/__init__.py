"""The executor of CDAP JSON on DuckDB. It depends on no spec, workspace or terminal."""
