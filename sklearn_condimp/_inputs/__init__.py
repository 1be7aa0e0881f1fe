"""Step 1, check the input: the options, and the data against the model."""
