"""The routines of the two mixtures. Start with `textbook.py`."""
