# Both papers' protocols on data in ../shared/data, with few repeats.
#   mlml reproduce configs/reproduce/corel5k-hue.yaml --out runs/corel5k-hue
title: Corel 5k, hue histograms
data:
  source: labels by Duygulu et al. 2002, histograms by Guillaumin et al. 2009.
  train: [../shared/data/features/corel5k-hue-train.npz]
  test: [../shared/data/features/corel5k-hue-test.npz]
  fewest_examples_a_tag: 150
  fewest_tags_an_example: 2
tuning:
  folds: 1
mlml:
  known: [0.2, 1.0]
  repeats: 3
  systems:
    - Logistic-L1
    - SVM
    - SMSE2
    - MLR-GL
    - MC-Pos
    - MLML, beta = 0
    - MLML, gamma = 0
    - MLML
    - MLML by IRWLS
    - MLML, our default
ranking:
  repeats: 3
  systems: [Ranker, SVM, SVM-perf, MLSSM]
