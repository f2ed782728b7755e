"""Hand-written EM routines."""
