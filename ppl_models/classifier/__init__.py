"""Classifying with few labels: for scikit-learn, and for raw text."""
