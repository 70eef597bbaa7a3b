"""A `model.fit` script on a backbone of your own.

Usage: python examples/fit_script.py TRAIN.csv TEST.csv
"""

import sys

import keras

import mlml_keras as mlml

SIZE = (32, 32)

keras.utils.set_random_seed(0)
train, test = (mlml.read(path) for path in sys.argv[1:])

backbone = keras.Sequential(
    [
        keras.Input((*SIZE, 3)),
        keras.layers.Rescaling(1 / 128, offset=-1),
        keras.layers.Conv2D(32, 5, strides=2, activation="relu"),
        keras.layers.Conv2D(64, 3, strides=2, activation="relu"),
    ]
)
head = mlml.MLMLHead(len(train.tags))
head.adapt(train.labels)

model = keras.Sequential([backbone, head])
model.compile(
    optimizer=keras.optimizers.Adam(0.01),
    loss=head.masked_loss(),
    metrics=[mlml.MeanAveragePrecision()],
)
model.fit(mlml.to_dataset(train, image_size=SIZE, shuffle=True), epochs=10, verbose=0)

scores = model.evaluate(mlml.to_dataset(test, image_size=SIZE), return_dict=True, verbose=0)
print(f"mAP {scores['map']:.3f}")
