"""What steps share: databases, and ways to sign in to HTTP and mail servers."""
