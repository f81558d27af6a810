"""Geometry that the referee and plugins share."""
