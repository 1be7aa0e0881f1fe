"""Pairs of features whose effects do not add up.

`terms` encodes the main effects and the pairs, and `additive` fits them with the solver
of `_regression`. `search` screens and tests the pairs, from the table alone. `reliance`
measures what they are worth to the model, and `effects` gives them in the user's units.
"""
