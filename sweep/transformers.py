"""For `function` trainers that use the Trainer of Transformers. docs/frameworks.md shows how."""

from sweep.integrations.frameworks.transformers import train

__all__ = ["train"]
