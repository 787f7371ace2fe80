"""A folder for PYTHONPATH, so that every Python that a trial starts notes the files it opens."""
