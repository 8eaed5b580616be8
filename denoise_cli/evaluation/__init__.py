"""Scores models on pairs, or on clean pictures with Gaussian noise added, and reports the scores."""
