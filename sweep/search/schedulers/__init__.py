"""Schedulers decide how long each trial trains."""
