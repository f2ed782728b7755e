"""The classifier's recipe. There are D documents, V words, C labels and J components."""
