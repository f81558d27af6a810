"""Training of the built-in networks that are not classifiers."""
