# The ranking paper's Tables 1 and 2, on DINOv2 features, so expect far higher AUC than it had.
#   mlml reproduce configs/reproduce/voc2006.yaml --out runs/voc2006
title: VOC 2006
data:
  source: >-
    the PASCAL VOC 2006 trainval and test archives, from http://host.robots.ox.ac.uk/pascal/VOC/,
    unpacked into data/. Give it VOC 2007's layout: move ImageSets/*.txt into ImageSets/Main, and
    convert PNGImages/*.png to JPEGImages/*.jpg.
  train: [data/VOCdevkit/VOC2006]  # Or an npz of your own features.
tuning:
  folds: 1
ranking:
  systems: [Ranker, SVM, SVM-perf, MLSSM]
  published:  # AUC overall, on multi-object and on single-object images; seconds
    Ranker: [76.8, 81.2, 74.4, 43.2]
    SVM: [76.4, 74.3, 76.8, 1147.5]
    SVM-perf: [74.2, 74.0, 75.6, 673.7]
    MLSSM: [75.8, 77.8, 75.6, 324.2]
