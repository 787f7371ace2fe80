"""Folders of images, one for each class, as training data.

loader.py is the way in. layout.py finds each file's class and part, and pixels.py decodes the
files, now and after export.
"""
