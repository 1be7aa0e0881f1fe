"""From models, exchanges and a loss to importances and their tests."""
