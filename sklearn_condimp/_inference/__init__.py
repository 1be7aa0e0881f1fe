"""Step 5, infer: standard errors, and the test of conditional independence."""
