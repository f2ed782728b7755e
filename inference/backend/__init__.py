"""Tools for getting fast code out of XLA, JAX's compiler. Nothing here knows about a model.

They cover compiling, serial loops on a CPU, work on several devices, and random draws in bulk.
"""
