"""What is in some rows and what is wrong with them: exact figures, alerts, and reports of those."""
