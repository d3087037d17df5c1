"""The daily bulletin, and tables for people."""
