"""Scores of detections against ground truth. NumPy and SciPy only."""
