"""Large margin nearest neighbour (Weinberger and Saul, 2009)."""
