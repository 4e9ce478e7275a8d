"""Latent states and a Markov chain for a language model's chain of thought."""
