"""Step 3, condition: from X alone, who may give a row its new value."""
