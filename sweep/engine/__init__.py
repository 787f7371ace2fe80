"""Trains any Keras network: one compiled loop, for a lone trial or a stack of them."""
