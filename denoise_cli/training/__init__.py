"""Trains a network on clean pictures, pairs, or noisy pictures alone."""
