"""Dynamic providers for the objects in a Data Fusion instance. Pulumi's state stores their module and class names."""
