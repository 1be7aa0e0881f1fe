"""The one regression behind the index, the test and the effects.

`design` encodes the table once. `screening` chooses columns, and `bases` makes
nonlinear terms of the leading ones. `solver` takes a variable to its residuals on both,
and `logistic` repeats that for the log-odds of a class.
Arrays have a row per sample. ``doc/method.rst`` has the formulas and the constants.
"""
