"""The loops over chains and over iterations: threads, progress, tallies and Ctrl-C."""
