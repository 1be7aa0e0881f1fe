"""Step 7, report: the results, their tables and their plots."""
