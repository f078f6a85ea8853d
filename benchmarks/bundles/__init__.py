"""Running tfrl's compiled programs on a GPU host that has JAX but no TensorFlow."""
