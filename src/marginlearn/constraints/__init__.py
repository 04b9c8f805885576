"""Pairs and triplets, as row numbers."""

from marginlearn.constraints._drawing import draw_pairs, draw_triplets

__all__ = ["draw_pairs", "draw_triplets"]
