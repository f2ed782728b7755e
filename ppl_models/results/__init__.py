"""Fits: estimates, prediction, scores and saving."""
