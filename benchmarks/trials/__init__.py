"""The power of the replay and the twins, and their false alarms."""
