"""Speed and memory, as ratios to a peer in the same run. Each module has `run(folder)`."""
