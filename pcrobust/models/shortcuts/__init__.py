"""Faster forms of the calls in which users' modules spend their time on a CPU. Only attacks use them."""
