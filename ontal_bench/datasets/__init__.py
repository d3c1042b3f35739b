"""Datasets: finding their files, converting them once, and serving them as splits of videos."""
