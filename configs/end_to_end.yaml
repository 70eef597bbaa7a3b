# The demo's digits, with the backbone's last blocks trained too. Run `make demo` first.
#   mlml train --config configs/end_to_end.yaml --out runs/tuned
data: runs/digits/train.csv
backbone:
  image_size: 112
  grid: 4
end_to_end:
  epochs: 4
  flip: false  # A mirrored digit is no digit.
