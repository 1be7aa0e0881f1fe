"""Step 2, choose the held-out rows: each tree's out-of-bag rows, or folds."""
