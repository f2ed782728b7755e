"""How often the replay and the twins catch planted faults, and how often they raise false alarms.

Each of `faults`, `small` and `alarms` has a `run` for a section of docs/methods/check.md.
"""
