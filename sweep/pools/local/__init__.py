"""Workers on this machine: joblib (loky) processes, forked from a server that has the libraries."""
