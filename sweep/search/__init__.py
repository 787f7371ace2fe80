"""Deciding what to train next. Nothing here reads or writes a file."""
