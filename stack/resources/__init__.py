"""The Pulumi components. Only this package and `stack.testing` import Pulumi."""
