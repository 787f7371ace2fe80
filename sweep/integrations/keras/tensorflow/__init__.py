"""What only TensorFlow has: a faster loop than Keras's, and a graph to look into."""
