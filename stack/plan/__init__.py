"""A stack as plain data: settings, resource names, grants, cost and data loss."""
