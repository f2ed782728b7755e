"""Topic alignment, convergence, agreement and calibration."""
