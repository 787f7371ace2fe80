"""Built-in networks and data sets, written against the public API as a user's would be."""
