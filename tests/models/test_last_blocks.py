import keras
import numpy as np
import pytest
import tensorflow as tf
from keras_hub.models import DINOV2Backbone
from numpy.testing import assert_allclose

from mlml_keras.backbones.last_blocks import CutBackbone
from mlml_keras.backbones.parts import joined
from tests.support.photos import SIZE, tiny_backbone, tiny_transformer

PIXELS = np.random.default_rng(0).uniform(0, 255, (3, SIZE, SIZE, 3)).astype(np.float32)


def dinov2():
    shape = (SIZE, SIZE, 3)
    network = DINOV2Backbone(4, 3, 8, 1, 8, image_shape=shape, position_embedding_shape=shape)
    images = keras.Input(shape)
    return keras.Model(images, network({"images": images / 255})[:, 1:])


@pytest.mark.parametrize("parts", [[tiny_transformer], [dinov2], [tiny_transformer, dinov2]])
def test_the_halves_make_the_whole_and_each_reads_only_its_own_weights(parts):
    backbone = joined([part() for part in parts])
    cut = CutBackbone(backbone, (SIZE, SIZE), blocks=1)
    trunk, tail = cut.graph(cut.trunk), cut.graph(cut.tail)
    activations, expected = trunk(PIXELS), backbone(PIXELS)
    assert activations.shape[1:] == cut.shape
    assert_allclose(tail(activations), expected, atol=1e-4)

    in_tail = {id(weight) for weights in cut.tail_weights for weight in weights}
    for weight in backbone.weights:
        if id(weight) not in in_tail:
            weight.assign(np.full(weight.shape, np.nan, np.float32))
    assert_allclose(tail(activations), expected, atol=1e-4)
    with tf.GradientTape() as tape:
        features = cut.tail(tf.constant(activations))
    values = [weight.value for weights in cut.tail_weights for weight in weights]
    assert all(gradient is not None for gradient in tape.gradient(features, values))


@pytest.mark.parametrize(
    ("network", "blocks"), [(tiny_backbone, 1), (tiny_transformer, 3), (tiny_transformer, None)]
)
def test_with_too_few_blocks_the_tail_is_everything(network, blocks):
    cut = CutBackbone(backbone := network(), (SIZE, SIZE), blocks)
    assert (cut.is_cut, cut.shape) == (False, (SIZE, SIZE, 3))
    assert len(cut.tail_weights[0]) == len(backbone.weights)
