"""A `model` trainer's examples. Nothing here imports a framework.

`loading.load_data` is the way in. It calls a loader (loaders.py): the user's `load()`, a built-in's
or the one for tables (tables/). It then checks the train, validation and test parts (splits.py),
and works out whether y holds classes or amounts (targets.py).
"""
