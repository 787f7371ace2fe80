"""The process that trains: it takes assignments, and gives the trainer a `Trial` for each trial."""
