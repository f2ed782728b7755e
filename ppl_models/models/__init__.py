"""One file a model: its story first, then its class."""
