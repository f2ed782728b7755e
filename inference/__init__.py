"""Inference routines: arrays in, arrays out. Users import `ppl_models` instead."""
