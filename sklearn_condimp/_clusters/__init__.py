"""Features that matter together: which they are, and their joint importance."""
