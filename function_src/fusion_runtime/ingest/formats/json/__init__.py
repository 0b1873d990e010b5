"""The readers of JSON arrays and of decoded objects."""
