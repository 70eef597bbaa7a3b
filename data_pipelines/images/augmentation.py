"""Random changes to a training image that leave its tags true."""

import tensorflow as tf

# Tighter crops would cut out tagged objects.
_SMALLEST_SIDE = 0.8


def augment(image: tf.Tensor, seed: tf.Tensor, *, flip: bool = True) -> tf.Tensor:
    """Crop, recolour and perhaps mirror one RGB image in 0-255. `seed` is a pair of integers."""
    seeds = tf.random.split(seed, 6)
    extent = tf.random.stateless_uniform([2], seeds[0], _SMALLEST_SIDE, 1.0)
    corner = tf.random.stateless_uniform([2], seeds[1]) * (1 - extent)
    box = tf.concat([corner, corner + extent], axis=0)
    image = tf.image.crop_and_resize(image[None], box[None], [0], image.shape[:2])[0]
    image = tf.image.stateless_random_brightness(image, 20.0, seeds[2])
    image = tf.image.stateless_random_contrast(image, 0.85, 1.15, seeds[3])
    image = tf.image.stateless_random_saturation(image, 0.85, 1.15, seeds[4])
    if flip:
        image = tf.image.stateless_random_flip_left_right(image, seeds[5])
    return tf.clip_by_value(image, 0.0, 255.0)


def augment_each(images: tf.Tensor, draws: tf.Tensor, *, flip: bool) -> tf.Tensor:
    """`augment` a batch, given a random integer for each image."""
    return tf.map_fn(
        lambda pair: augment(pair[0], tf.stack([pair[1], pair[1]]), flip=flip),
        (images, draws),
        fn_output_signature=tf.TensorSpec(images.shape[1:]),
    )
