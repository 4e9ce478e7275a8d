"""Figures, the HTML page and the comparison of runs."""
