"""Gibbs sampling and EM for the topic models CTM and NCTM. Read `textbook.py` first."""
