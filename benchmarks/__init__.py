"""Experiments and speed measurements. Run them from the root of a clone."""
