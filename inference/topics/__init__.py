"""The Gibbs samplers and EM of the topic models. Start reading at `formulas.py`."""
