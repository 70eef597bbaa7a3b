# `make demo`: its pictures are small and plain, so a small input is enough.
backbone:
  image_size: 112
  grid: 4
