"""The reader of Parquet files, and the writer of staged files."""
