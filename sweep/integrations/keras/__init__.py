"""`sweep.keras.fit`: Keras's `fit`, for one trial."""
