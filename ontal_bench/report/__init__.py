"""Tables and plots, generated from stored results."""
