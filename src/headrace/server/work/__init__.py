"""All that reads a flow or its rows. It is done in other processes, so that none of it can stall the server."""
