"""Move a trained model to a new tag set with stock `fit`. `mlml finetune` does this by itself.

Usage: python examples/new_tags.py MODEL TRAIN.csv VALIDATION.csv NEW_MODEL
"""

import sys

import keras

import mlml_keras as mlml

model, train_table, validation_table, new_model = sys.argv[1:]
train = mlml.read(train_table)

tagger = mlml.load(model).with_tags(train.tags)
tagger.head.adapt(train.labels)
tagger.compile(optimizer=keras.optimizers.Adam(0.02), loss=tagger.head.masked_loss())
size = tagger.backbone_input.shape[1:3]
tagger.fit(mlml.to_dataset(train, image_size=size, shuffle=True), epochs=8, verbose=0)

tagger.calibrate(validation_table)
tagger.save(new_model)
