"""Tuned sweeps. Tests hold their conditionals equal to those of `textbook.py`."""
