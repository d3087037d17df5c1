"""The papers' neural networks, on shared windows and one training scheme."""
