"""Steps that start, watch and react to other jobs."""
