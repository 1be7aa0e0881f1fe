"""From sums per row to a standard error, a p-value and any doubt, per feature."""
