"""Who gives a row its new value of a feature."""
