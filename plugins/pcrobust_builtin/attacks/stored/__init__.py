"""Clouds that other code has attacked."""
