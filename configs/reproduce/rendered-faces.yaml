# The MLML paper's CK+ protocol on rendered faces. The scores say nothing about real CK+.
#   mlml reproduce configs/reproduce/rendered-faces.yaml --out runs/rendered-faces
title: Rendered faces
data:
  source: >-
    rendered from ICT-FaceKit, and labelled by the render parameters. Unpack
    ../shared/data/faces/ckplus_rendered.tar.gz into data/.
  train: [data/ckplus_rendered]
  read:
    ckplus: {sequences: paper}
  faces: {features: paper}
tuning:
  grids:
    MC-1: {mu: [0.1, 0.02], label_weight: [0.01, 0.1]}
mlml:
  known: [0.2, 1.0]
  repeats: 1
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
