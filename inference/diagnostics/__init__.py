"""Statistics that judge a sampler: alignment, convergence, agreement, replay and calibration."""
