"""Puts the stages together: runs, stored weights and timings."""
