"""Scores and champion selection."""
