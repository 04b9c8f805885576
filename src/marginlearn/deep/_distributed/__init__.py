"""Data-parallel training, with the same gradients as in a single process."""
