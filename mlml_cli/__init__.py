"""The `mlml` command. Its own package, so that it starts without Keras."""
