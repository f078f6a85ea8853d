"""Keras layers that know no loss."""
