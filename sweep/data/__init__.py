"""A `model` trainer's examples. Arrays, tables and images in memory need no framework.

`loading.load_data` is the way in. It calls a loader (loaders.py): the user's `load()`, a
built-in's, or those in tables/ and images/, which share splitting.py. It then checks the train,
validation and test parts (splits.py), and works out whether y holds classes or amounts
(targets.py). TensorFlow, which streams.py needs, is imported only when the data calls for it.
"""
