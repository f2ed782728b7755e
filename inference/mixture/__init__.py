"""The Gibbs samplers and EM of the two mixture models. Start reading at `formulas.py`."""
