"""`fusion init`: creation of a project, or of a pipeline that is generated from a file."""
