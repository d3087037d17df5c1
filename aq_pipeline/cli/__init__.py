"""The aq command."""
