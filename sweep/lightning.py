"""For `function` trainers that use PyTorch Lightning. docs/frameworks.md shows how."""

from sweep.integrations.frameworks.lightning import fit

__all__ = ["fit"]
