"""The routines of CTM and NCTM. Start with `textbook.py`."""
