"""The text classifier: four experts, and a blend of their scores. Start at `blend.py`.

In the shapes of arrays, D counts documents, V words, C classes and J mixture components.
"""
