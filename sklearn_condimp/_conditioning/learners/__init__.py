"""Predict a feature from the others. Arrays hold one variable per row."""
