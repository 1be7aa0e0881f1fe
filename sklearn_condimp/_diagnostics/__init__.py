"""Step 6, diagnose: checks that return findings."""
