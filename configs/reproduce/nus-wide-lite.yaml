# The MLML paper's Table 4.
#   mlml reproduce configs/reproduce/nus-wide-lite.yaml --out runs/nus-wide-lite
title: NUS-WIDE-Lite
data:
  source: >-
    http://lms.comp.nus.edu.sg/research/NUS-WIDE.htm. Put the concepts' label files in
    data/nus-wide-lite, with the colour histogram (CH), edge direction (EDH) and wavelet texture
    (WT) .dat files and no others.
  train: [data/nus-wide-lite]
  fewest_examples_a_tag: 150
  fewest_tags_an_example: 7
  pca: 100  # The paper does not say how many. Components are signed, so MC-1 stands in for MC-Pos.
mlml:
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
  published:  # AP at 20, 40, 80 and 100% known; AUC at those; top-5 accuracy
    Logistic-L1: [82.77, 83.67, 84.17, 84.34, 88.59, 89.56, 90.02, 90.19, 81.82]
    SVM: [82.97, 83.54, 84.10, 84.27, 88.87, 89.48, 89.95, 90.11, 81.93]
    SMSE2: [null, null, null, 84.40, null, null, null, 90.16, 80.76]
    MLR-GL: [80.50, 82.16, 83.35, 83.64, 87.06, 88.41, 89.32, 89.57, 82.16]
    MC-Pos: [81.48, 81.35, 81.53, 81.51, 87.46, 87.27, 87.44, 87.49, 79.06]
    MLML, beta = 0: [83.08, 83.86, 84.41, 84.48, 89.11, 89.84, 90.27, 90.31, 82.01]
    MLML, gamma = 0: [83.10, 83.95, 84.47, 84.48, 89.18, 89.87, 90.29, 90.28, 82.10]
    MLML: [83.08, 83.91, 84.49, 84.56, 89.00, 89.91, 90.32, 90.34, 82.08]
