"""Step 4, evaluate: run the exchanges through the model, and add up the losses."""
