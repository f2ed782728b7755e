"""The two loops that draw a block of a derived sampler.

`at_once.py` serves a token whose choices all read different tables. `in_turn.py` serves any block.
Each has `prepare`, a `sweep`, and the `weights` that the sweep draws from.
"""
