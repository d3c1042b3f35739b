"""Scoring under a named protocol, and the records that hold the outcome."""
