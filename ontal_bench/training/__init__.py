"""The one training loop that all methods use."""
