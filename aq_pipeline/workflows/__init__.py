"""Read, compute, write: the plain functions behind assets and commands."""
