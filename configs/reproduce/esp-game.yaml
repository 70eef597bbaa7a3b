# The MLML paper's Table 2.
#   mlml reproduce configs/reproduce/esp-game.yaml --out runs/esp-game
title: ESP Game
data:
  source: >-
    the RGB histograms, annotations and dictionary of Guillaumin et al. 2009, from
    http://lear.inrialpes.fr/people/guillaumin/data.php, unpacked into data/espgame.
  train: [data/espgame/espgame_train_Rgb.hvecs32]
  test: [data/espgame/espgame_test_Rgb.hvecs32]
  fewest_examples_a_tag: 300
  fewest_tags_an_example: 5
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
    Logistic-L1: [29.28, 28.52, 27.27, 27.83, 70.93, 70.21, 68.63, 70.19, 19.69]
    SVM: [19.74, 18.00, 18.77, 19.58, 60.77, 56.57, 53.51, 54.56, 13.13]
    SMSE2: [null, null, null, 23.50, null, null, null, 67.16, 15.48]
    MLR-GL: [27.18, 26.53, 26.09, 26.24, 69.84, 69.79, 69.59, 69.28, 19.87]
    MC-Pos: [28.57, 25.60, 24.53, 24.60, 68.70, 66.56, 62.21, 63.14, 20.45]
    MLML, beta = 0: [29.93, 29.42, 29.46, 29.49, 71.04, 71.16, 70.96, 71.15, 21.58]
    MLML, gamma = 0: [29.89, 29.26, 29.12, 29.38, 71.21, 70.95, 70.87, 70.98, 21.46]
    MLML: [29.97, 29.75, 29.74, 29.67, 71.14, 70.94, 71.05, 71.05, 21.62]
