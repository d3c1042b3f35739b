"""Runs: their folders, their weights and their results."""
