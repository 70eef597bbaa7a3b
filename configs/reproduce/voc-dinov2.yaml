# Both papers' protocols on data in ../shared/data, with few repeats.
#   mlml reproduce configs/reproduce/voc-dinov2.yaml --out runs/voc-dinov2
title: VOC 2007, DINOv2 features
data:
  source: the PASCAL VOC organisers' photos and labels, through dinov2-small.
  train: [../shared/data/features/voc-dinov2-train.npz]
  test: [../shared/data/features/voc-dinov2-test.npz]
  pca: 128
tuning:
  folds: 1
mlml:
  known: [0.2, 1.0]
  repeats: 2
  systems:
    - Logistic-L1
    - SVM
    - SMSE2
    - MLR-GL
    - MC-1
    - MLML, beta = 0
    - MLML, gamma = 0
    - MLML
    - MLML by IRWLS
    - MLML, our default
ranking:
  repeats: 2
  systems: [Ranker, SVM, SVM-perf, MLSSM]
