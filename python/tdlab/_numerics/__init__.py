"""Solvers, graphs and mixing."""
