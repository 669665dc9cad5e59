"""Student models: what predicts an answer or a test, and the bundle that stores them."""
