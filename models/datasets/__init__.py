"""Built-in data. Each public module has a `load()` like a user's, and a `REVISION`."""
