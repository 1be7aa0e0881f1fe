"""Step 5, infer: standard errors, the test of conditional independence, and effects.

`infer` runs them for a block of features, and `tester` shares them out among workers.
The test's steps in ``doc/method.rst`` are:

- 1, the terms and covariates: `gather` and `covariates` make a `Sample` of arrays.
- 2, least squares: `linear`, with `rows` for weights, fixed effects and series.
- 3, ridge regression: `regression`.
- 4, the score's p-value: `score`.
- 5 to 7, the penalty, the bias bound and the families: `independence`, the entry.
- 8, the flexible bases: `bases`.

`neighbours` is for the marks, and `together` tests groups. `effects` puts `slopes` and
`curves` into the user's units.
"""
