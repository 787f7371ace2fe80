"""What trains a trial. Everything here but `describe` and `sources` runs in a worker."""
