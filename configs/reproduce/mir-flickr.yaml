# The MLML paper's Table 3.
#   mlml reproduce configs/reproduce/mir-flickr.yaml --out runs/mir-flickr
title: MIR Flickr
data:
  source: >-
    the RGB histograms, annotations and dictionary of Guillaumin et al. 2009, from
    http://lear.inrialpes.fr/people/guillaumin/data.php, unpacked into data/mirflickr.
  train: [data/mirflickr/mirflickr_train_Rgb.hvecs32]
  test: [data/mirflickr/mirflickr_test_Rgb.hvecs32]
  fewest_examples_a_tag: 300
  fewest_tags_an_example: 3
  pca: 200  # The paper does not say how many. Components are signed, so MC-1 stands in for MC-Pos.
tuning:
  folds: 1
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
    Logistic-L1: [23.94, 25.42, 24.42, 24.43, 59.73, 60.31, 59.81, 60.38, 7.48]
    SVM: [18.25, 19.96, 18.30, 18.92, 53.50, 55.05, 52.27, 54.85, 5.64]
    SMSE2: [null, null, null, 21.00, null, null, null, 58.29, 6.20]
    MLR-GL: [26.48, 26.33, 25.81, 25.72, 60.17, 59.64, 58.59, 58.31, 6.80]
    MC-Pos: [26.43, 26.56, 22.45, 22.37, 59.61, 60.12, 59.89, 59.64, 7.07]
    MLML, beta = 0: [24.42, 26.46, 25.61, 26.51, 59.98, 60.42, 60.20, 60.41, 7.78]
    MLML, gamma = 0: [24.45, 26.42, 24.22, 24.88, 60.13, 60.66, 59.82, 60.46, 7.48]
    MLML: [24.46, 26.41, 25.83, 26.56, 60.10, 60.84, 60.10, 60.45, 7.78]
