"""What a project keeps: run history, captured rows, and outputs on their way to being published."""
