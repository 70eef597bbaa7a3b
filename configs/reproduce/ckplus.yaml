# The MLML paper's Table 5. Unlike the paper's, these folds never split a subject.
#   mlml reproduce configs/reproduce/ckplus.yaml --out runs/ckplus
title: CK+
data:
  source: >-
    the Extended Cohn-Kanade data set (Lucey et al. 2010), which its authors release under a signed
    agreement. Unpack its archives into data/ckplus.
  train: [data/ckplus]
  read:
    ckplus: {sequences: paper}
  faces: {features: paper}  # They are signed, so MC-1 stands in for MC-Pos.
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
    Logistic-L1: [78.11, 83.75, 87.64, 88.26, 86.80, 90.22, 93.59, 94.06, 70.76]
    SVM: [81.05, 85.30, 88.18, 89.03, 89.49, 92.06, 92.53, 94.03, 70.77]
    SMSE2: [null, null, null, 85.74, null, null, null, 92.41, 63.25]
    MLR-GL: [79.14, 83.33, 86.47, 87.43, 88.90, 91.50, 93.12, 93.42, 68.45]
    MC-Pos: [78.28, 83.37, 87.90, 90.04, 87.66, 90.86, 93.78, 94.57, 60.42]
    MLML, beta = 0: [79.93, 84.72, 89.18, 89.68, 88.83, 92.02, 94.47, 94.77, 71.46]
    MLML, gamma = 0: [81.01, 85.07, 87.40, 89.83, 89.59, 92.11, 93.51, 94.89, 71.25]
    MLML: [80.98, 85.49, 89.27, 90.17, 89.15, 92.19, 94.09, 94.89, 71.49]
