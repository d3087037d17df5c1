"""One network for many cities and all pollutants."""
