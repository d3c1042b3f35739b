"""The HTML page that shows where runs go wrong."""
