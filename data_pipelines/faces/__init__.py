"""From a photo to an aligned face with its 68 landmarks."""
