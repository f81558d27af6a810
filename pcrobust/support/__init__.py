"""Hashing, files, devices and settings: what any program needs."""
