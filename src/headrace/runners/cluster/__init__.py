"""The same phases on Dask. This process keeps the order and the counts, and workers have the rows."""
