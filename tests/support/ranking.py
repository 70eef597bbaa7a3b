"""Small problems for the ranker and the compared systems."""

import numpy as np


def planted_problem(examples=300, features=8, tags=5, *, seed=0):
    """Features of mean square norm 1, and complete labels from a noisy linear rule."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(examples, features))
    logits = X @ rng.normal(size=(features, tags)) + 0.5 * rng.normal(size=(examples, tags))
    return (X / features**0.5).astype(np.float32), (logits > 1).astype(np.float32)
