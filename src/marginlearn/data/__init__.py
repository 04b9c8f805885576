"""Read users' files into items and supervision, encode items, and write results. Private."""
