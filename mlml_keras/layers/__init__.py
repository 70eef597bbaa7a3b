"""Thin Keras classes over the objective: layers, losses and a callback."""
