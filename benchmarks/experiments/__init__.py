"""Experiments on real corpora. Each module has `run(folder)`, which returns Markdown."""
