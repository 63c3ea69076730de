"""File formats: bytes to batches and back."""
