# A table of photos, with the head's and the backbone's defaults written out.
#   mlml train --config configs/photos.yaml --out runs/voc
data: ../shared/data/voc2007/trainval-10.csv
seed: 0
backbone:
  name: auto
  image_size: 224
  grid: 6
head:
  names: true
  ridge: auto
  patch_ridge: auto
  rare_tag_boost: auto
  loss: auto
  low_rank: auto
  group_lasso: auto
  example_smoothness: auto
  class_smoothness: auto
  tune: true  # `all` searches for every weight on `auto`, not only the ridges
  folds: 4
  self_training_rounds: auto
