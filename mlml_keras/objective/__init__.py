"""The terms of the objective, as pure `keras.ops` functions. Numbers cite Wu et al. 2015."""
