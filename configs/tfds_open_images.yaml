# Open Images V4, through tensorflow-datasets.
#   mlml train --config configs/tfds_open_images.yaml --out runs/open_images
data: tfds:open_images_v4/200k
