"""What needs attention in a project, as Home, an open flow and the metrics show it."""
