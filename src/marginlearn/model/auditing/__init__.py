"""Score items by wrong labels, duplicates, outliers, and the worth of labelling them."""
