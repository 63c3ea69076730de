"""Types, schemas, batches and errors."""
