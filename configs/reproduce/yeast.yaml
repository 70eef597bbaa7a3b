# Both papers' protocols on data in ../shared/data, with few repeats.
#   mlml reproduce configs/reproduce/yeast.yaml --out runs/yeast
title: Yeast
data:
  source: Elisseeff and Weston 2001.
  train: [../shared/data/features/yeast-train.npz]
  test: [../shared/data/features/yeast-test.npz]
mlml:
  known: [0.2, 1.0]
  repeats: 3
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
  repeats: 3
  systems: [Ranker, SVM, SVM-perf, MLSSM]
