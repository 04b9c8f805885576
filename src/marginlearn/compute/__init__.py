"""The tuned engine: tiles, exact neighbour search, threads and progress. Private."""
