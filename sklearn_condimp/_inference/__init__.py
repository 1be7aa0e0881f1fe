"""Step 5, infer: standard errors, the test of conditional independence, and effects.

`infer` runs them for a block of features. A p-value comes from `independence`, which
follows the steps in ``doc/method.rst`` on the arrays that `tester` gathers. It takes
residuals by an `adjustment`, multiplies them into `scores`, and refers those to their
`variance`. `series` is for rows in time.

`effects` puts the `slopes` and `curves` of the same regression into the user's units,
and `segments` does so within each segment, and compares them. `errors` gives the
importances' standard errors, and `estimates` holds what is found.
"""
