"""pcrobust's own sparse attack."""
