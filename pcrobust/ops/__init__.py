"""Kernels, and every branch on the device."""
