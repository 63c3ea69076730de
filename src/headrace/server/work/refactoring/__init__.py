"""Finding what uses a flow, a service, a secret or a parameter set, and working out what a rename changes."""
