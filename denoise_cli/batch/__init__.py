"""Denoising files and folders: what goes where, the work itself, and the preview."""
