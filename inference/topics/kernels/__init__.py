"""The sweeps. Tests hold the conditionals of the tuned ones equal to the textbook's.

There are three: `sequential` for a CPU, `sparse` for a CPU with many topics, and `parallel` for a
GPU. `words`, `tags` and `lone_words` are the loops that the sequential one is made of.
"""
