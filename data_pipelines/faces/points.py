"""dlib's numbering of the 68 landmarks. Left and right are the viewer's."""

NUM_POINTS = 68

# Brows, nose, eyes and mouth: the paper's 51 points. The jaw line comes before them.
INNER_POINTS = slice(17, NUM_POINTS)

# The point that each one becomes in a mirror.
MIRRORED = (
    *range(16, -1, -1),  # jaw
    *range(26, 16, -1),  # brows
    *range(27, 31),  # ridge of the nose
    *range(35, 30, -1),  # base of the nose
    *(45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40),  # eyes
    *range(54, 47, -1),  # upper lip, outside
    *range(59, 54, -1),  # lower lip, outside
    *range(64, 59, -1),  # upper lip, inside
    *range(67, 64, -1),  # lower lip, inside
)

# The two halves of FACS. They share the tip of the nose.
UPPER_FACE = (*range(17, 31), *range(36, 48))
LOWER_FACE = (*range(29, 36), *range(48, NUM_POINTS))
