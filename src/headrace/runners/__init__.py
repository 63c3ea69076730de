"""What carries batches through a planned flow."""
