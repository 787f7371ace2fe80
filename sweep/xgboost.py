"""For `function` trainers that use XGBoost. docs/frameworks.md shows how."""

from sweep.integrations.frameworks.xgboost import train

__all__ = ["train"]
