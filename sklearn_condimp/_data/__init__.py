"""The user's table, target and feature names, as checked arrays."""
