"""Tuned sweeps. Tests hold their conditionals equal to that of `textbook.py`."""
