"""For `function` trainers that use LightGBM. docs/frameworks.md shows how."""

from sweep.integrations.frameworks.lightgbm import train

__all__ = ["train"]
