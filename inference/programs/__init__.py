"""NUTS, SVI, densities and simulation for any NumPyro program that takes no arguments."""
