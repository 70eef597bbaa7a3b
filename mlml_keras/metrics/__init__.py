"""Metrics that skip unknown labels: exact functions, and Keras metrics of fixed size."""
