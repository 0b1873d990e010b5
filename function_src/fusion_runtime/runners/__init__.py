"""The services that execute a pipeline, behind the `Runner` protocol."""
