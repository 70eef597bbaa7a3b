# PASCAL VOC 2007, through tensorflow-datasets.
#   mlml train --config configs/tfds_voc.yaml --out runs/voc
data: tfds:voc/2007
