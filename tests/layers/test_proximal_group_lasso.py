import keras
import numpy as np
import pytest

import mlml_keras as mlml


@pytest.mark.parametrize(
    "optimizer", [lambda: keras.optimizers.Adam(0.05), lambda: keras.optimizers.SGD(0.5, 0.5)]
)
def test_zeroes_exactly_the_useless_features(optimizer):
    features = np.random.default_rng(0).normal(size=(1000, 8)).astype(np.float32)
    labels = np.float32(features[:, :2] > 0)
    head = mlml.MLMLHead(2, example_smoothness=0, class_smoothness=0, ridge=0)
    head.adapt(labels)
    model = keras.Sequential([head])
    model.compile(optimizer(), head.masked_loss())

    lasso = mlml.ProximalGroupLasso(head, 0.05)
    model.fit(features, labels, batch_size=1000, epochs=25, callbacks=[lasso], verbose=0)

    assert np.flatnonzero(head.kernel.numpy().any(axis=1)).tolist() == [0, 1]


def test_refuses_to_apply_the_term_twice():
    with pytest.raises(ValueError, match="must be 0"):
        mlml.ProximalGroupLasso(mlml.MLMLHead(2, group_lasso=0.1), 0.1)
