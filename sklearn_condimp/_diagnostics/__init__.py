"""Where a number would mislead. Checks return findings; only `report` warns."""
