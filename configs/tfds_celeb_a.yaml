# CelebA's 40 attributes, through tensorflow-datasets.
#   mlml train --config configs/tfds_celeb_a.yaml --out runs/celeb_a
data: tfds:celeb_a
