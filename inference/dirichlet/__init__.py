"""Dirichlet arithmetic for the hand-written routines. The NumPyro programs use none of it."""
