"""The models. Each has one file, with its NumPyro programs first and then its class."""
