"""The pipeline spec: its Pydantic models, and YAML loading and writing."""
