"""Probabilistic models of text."""
