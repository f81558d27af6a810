"""The referee, and every figure derived from its records."""
