"""How often the replay and the twins catch planted faults, and how often they raise false alarms.

Each of `faults`, `small` and `alarms` has a `run` that returns one section of docs/agreement.md.
"""
