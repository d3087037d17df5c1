"""Measurements on real data. docs/benchmarks.md gives the commands and the figures."""
