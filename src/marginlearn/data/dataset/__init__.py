"""Give a table's columns their parts: features, ids, and those that supervise."""
