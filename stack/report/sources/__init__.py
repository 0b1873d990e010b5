"""The data sources of a report: the local workspace, or a deployed stack."""
