# COCO 2017, through tensorflow-datasets.
#   mlml train --config configs/tfds_coco.yaml --out runs/coco
data: tfds:coco/2017
