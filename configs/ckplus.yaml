# Facial action units from CK+, with the defaults written out.
#   mlml train CK_FOLDER --config configs/ckplus.yaml --out runs/action-units
seed: 0
read:
  ckplus:
    sequences: all  # or "paper": the 327 that also have an emotion
    action_units: [1, 2, 4, 5, 6, 7, 9, 12, 14, 15, 17, 20, 23, 24, 25, 27]
    uncoded_frames: false
faces:
  features: deep  # or "paper": its 201 values
  backbone: facebook/dinov2-small
  subtract_neutral: false
