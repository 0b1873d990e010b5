"""Thin clients of the services that the function calls. Each raises `ServiceError` if its service fails."""
