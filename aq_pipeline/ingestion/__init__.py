"""From files as users have them to checked values."""
