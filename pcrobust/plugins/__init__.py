"""The plugin contracts, their hooks and the registry."""
