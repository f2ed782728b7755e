"""Hand-written collapsed Gibbs samplers."""
