"""Pieces that methods share: transformer layers, losses, matching, step labels, sliding windows and NMS."""
