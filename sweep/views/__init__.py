"""Showing a study: terminal, report and other tools. All of it is derived and read-only."""
