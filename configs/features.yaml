# Precomputed features: an npz of `features`, `labels` and `tags`.
#   mlml train --config configs/features.yaml --out runs/scene
data: ../shared/data/features/scene-train.npz
classifier:  # Any argument of MLMLClassifier.
  kernel: auto
