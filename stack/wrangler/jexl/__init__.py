"""JEXL, as Wrangler configures it, compiled to DuckDB SQL."""
