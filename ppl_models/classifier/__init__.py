"""Classifying with few labels: `text.py` takes raw texts, and `estimator.py` takes counts."""
