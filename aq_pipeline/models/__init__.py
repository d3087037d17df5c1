"""Model families and their catalogue."""
