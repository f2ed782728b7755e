"""Tests of whether the hand-written routines and the NumPyro program describe the same model."""
