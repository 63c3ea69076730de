"""Starting and watching other processes."""
