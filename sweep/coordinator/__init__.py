"""The process that runs a study: it holds the lock, writes the journal and directs the workers."""
