import tracemalloc

import numpy as np
from scipy import sparse

from mlml_keras.estimators.classifier import MLMLClassifier


def word_counts(rows, words):
    """A tag applies where a text has one of its five words."""
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(rows), 6), rng.integers(words, size=6 * rows)
    places[1][::6] = rng.integers(20, size=rows)
    counts = sparse.csr_array((np.ones(6 * rows, np.float32), places), (rows, words))
    return counts, np.float32(counts[:, :10].toarray().reshape(rows, 2, 5).any(axis=2))


def test_sparse_counts_give_the_linear_model_of_dense_ones():
    counts, labels = word_counts(300, 400)
    fitted = [MLMLClassifier(kernel="linear").fit(X, labels) for X in (counts, counts.toarray())]
    assert "subtract" not in [step.operation for step in fitted[0].feature_steps_]
    expected = fitted[1].predict_proba(counts)
    np.testing.assert_allclose(fitted[0].predict_proba(counts), expected, atol=0.02)
    tagger = fitted[0].to_tagger(["a", "b"])
    np.testing.assert_allclose(tagger.predict_proba(counts), expected, atol=0.02)


def test_wide_sparse_counts_are_never_made_dense():
    counts, labels = word_counts(4000, 50_000)  # 800 MB as float32.
    tracemalloc.start()
    model = MLMLClassifier().fit(counts, labels)
    score, peak = model.score(counts, labels), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.95
    assert peak < 300e6
