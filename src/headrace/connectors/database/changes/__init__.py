"""Upserts, updates and deletes by key. However they are made, the result is that of making them one at a time."""
