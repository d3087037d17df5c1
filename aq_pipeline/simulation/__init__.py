"""The demo's simulated region."""
