"""TF-Agents agents, and the parts that plug into them."""
