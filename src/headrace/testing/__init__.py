"""Flow tests: rows that stand in for a flow's sources, and the rows that are expected at its gates."""
