"""`from_frame`, for a `load()` that starts from a DataFrame. sweep/data/tables does the work."""

from sweep.data.tables import from_frame as from_frame
