"""What the user's code is, how it is imported, and whether it has changed."""
