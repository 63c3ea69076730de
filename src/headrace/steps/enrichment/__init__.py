"""Steps that part rows and bring them together again."""
