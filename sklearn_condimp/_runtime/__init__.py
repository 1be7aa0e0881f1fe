"""Threads, progress, warnings and late imports. It knows nothing of the method."""
