"""What a method costs, and whether a GPU gives the same results as a CPU."""
