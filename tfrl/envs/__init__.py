"""Environments. Nothing here needs TensorFlow unless the environment itself does."""
