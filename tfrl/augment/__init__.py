"""Batched augmentations, each with its acting-time counterpart."""
