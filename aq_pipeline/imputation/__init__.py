"""Filling gaps by expectation maximization."""
