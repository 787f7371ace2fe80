"""The helpers that replace the training call of Lightning, Transformers, XGBoost and LightGBM."""
