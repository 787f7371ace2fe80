"""A `model` trainer's examples: loaders, tables, targets and splits. Imports no framework."""
