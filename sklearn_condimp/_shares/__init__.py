"""Shares of R² for any model: v(S) by projection, and its division among features."""
