"""Routines that are worked out from a NumPyro story: a collapsed sampler, EM, and more.

`survey.py` sorts the story's sites, and `reader.py` finds which entry of which table each choice
reads. Every other module starts from that `Reading`.
"""
