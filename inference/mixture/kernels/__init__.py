"""The sweeps. Tests hold the conditionals of the tuned ones equal to the textbook's."""
