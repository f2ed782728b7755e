"""What moves any sampler or optimizer along: rounds of steps, threads, tallies and Ctrl-C."""
