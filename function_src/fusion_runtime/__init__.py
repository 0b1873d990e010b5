"""The Cloud Function, which ingests uploads and dispatches runs. It imports nothing from `stack`."""
