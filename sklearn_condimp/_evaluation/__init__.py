"""Run the exchanges through the model, and add up what they do to each row."""
