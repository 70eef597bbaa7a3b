"""Small compiled models of each input kind, whose scores depend on where each pixel is."""

import keras
from keras import layers, ops

TAGS = ("dog", "café", "犬", "two words", "NA", "zebra", "ant")
IMAGE_SIZE = (24, 32)
FACE_SIZE = (16, 16)
FEATURES = 6


class TinyModel(keras.Model):
    detail = 0

    def __init__(self, input_kind, backbone, tags=TAGS):
        super().__init__()
        self.input_kind, self.backbone, self.tags = input_kind, backbone, tags
        self.head = layers.Dense(len(tags))
        self.head.build(backbone.output.shape)
        self.compile(optimizer="adam")
        self.optimizer.build(self.trainable_variables)

    @property
    def thresholds(self):
        return dict.fromkeys(self.tags, 0.5)

    @property
    def backbone_input(self):
        return self.backbone.input

    def infer(self, inputs, counts=None):
        embedding = self.backbone(inputs)
        probabilities = ops.sigmoid(self.head(embedding))
        return {
            "probabilities": probabilities,
            "predicted": probabilities > 0.5,
            "embedding": embedding,
        }


def image_model():
    keras.utils.set_random_seed(0)
    image = keras.Input((*IMAGE_SIZE, 3))
    embedding = layers.Dense(64)(layers.Flatten()(image / 127.5 - 1))
    return TinyModel("images", keras.Model(image, layers.Dropout(0.5)(embedding)))


def feature_model(tags=TAGS, width=4):
    keras.utils.set_random_seed(0)
    features = keras.Input((FEATURES,))
    scaled = features * ops.arange(FEATURES, dtype="float32")  # Would broadcast a single column.
    return TinyModel("features", keras.Model(features, layers.Dense(width)(scaled)), tags)


def face_model():
    keras.utils.set_random_seed(0)
    shapes = {"face": (*FACE_SIZE, 3), "landmarks": (68, 2)}
    shapes |= {f"neutral_{name}": shape for name, shape in shapes.items()}
    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    joined = layers.concatenate([layers.Flatten()(tensor) / 255 for tensor in inputs.values()])
    return TinyModel("faces", keras.Model(inputs, layers.Dense(4)(joined)))
