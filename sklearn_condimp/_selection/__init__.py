"""Backward elimination, and the record of its rounds."""
