"""Suite files: reading and validation."""
