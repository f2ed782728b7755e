"""Measure `check`, and rewrite docs/methods/check.md: `python -m benchmarks.checks FOLDER`."""

from benchmarks import pages

if __name__ == "__main__":
    pages.main("benchmarks.trials", ("faults", "small", "alarms"), "methods/check.md")
