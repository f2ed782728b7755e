"""A collapsed Gibbs sampler for each model, written to be read.

`model.story().textbook` shows one of these files, and `fit(sweep="textbook")` runs it. Each file is
complete: it imports nothing but JAX, and knows of no other model. So the files repeat each other on
purpose. Start with `lda.py`.
"""
