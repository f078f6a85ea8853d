"""Training loops, run directories, evaluation and export."""
