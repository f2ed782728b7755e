"""Chains of draws and means with named axes, and what is computed from them."""
