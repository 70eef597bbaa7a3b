# The ranking paper's Tables 1 and 2, on DINOv2 features, so expect far higher AUC than it had.
#   mlml reproduce configs/reproduce/voc2007.yaml --out runs/voc2007
title: VOC 2007
data:
  source: >-
    the PASCAL VOC 2007 trainval and test archives, from http://host.robots.ox.ac.uk/pascal/VOC/,
    unpacked into data/.
  train: [data/VOCdevkit/VOC2007]  # Or an npz of your own features.
tuning:
  folds: 1
ranking:
  systems: [Ranker, SVM, SVM-perf, MLSSM]
  published:  # AUC overall, on multi-object and on single-object images; seconds
    Ranker: [76.0, 79.4, 73.1, 447.3]
    SVM: [74.8, 77.9, 72.2, 7720.7]
    SVM-perf: [68.2, 69.4, 67.9, 1597.3]
    MLSSM: [74.7, 78.6, 71.3, 1821.04]
