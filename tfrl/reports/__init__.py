"""A page of figures and statistics over many runs. Free of TensorFlow."""
