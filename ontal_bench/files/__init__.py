"""Readers for annotation, prediction and feature files. None of them imports torch or runs code from a file."""
