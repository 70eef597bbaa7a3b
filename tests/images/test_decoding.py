import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from data_pipelines.images.decoding import decode_and_resize, decode_file, decode_image
from tests.images.samples import CUT_OFF, OVERSIZED, SERVED, as_viewed, encode, exif, picture


@pytest.mark.parametrize("name", SERVED)
def test_decodes_as_pillow_shows_it(name):
    expected = np.asarray(as_viewed(SERVED[name]), int)
    np.testing.assert_allclose(decode_image(SERVED[name]), expected, atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(32, 30), (90, 64), (40, 56)])
def test_resizes_as_pillow_does(orientation, size):
    encoded = SERVED[f"orientation-{orientation}.jpg"]
    expected = as_viewed(encoded).resize(size[::-1], Image.Resampling.BICUBIC)
    np.testing.assert_allclose(decode_and_resize(encoded, size), expected, atol=2)


@pytest.mark.parametrize(("width", "ratio"), [(127, 1), (131, 2), (300, 4), (1001, 8)])
def test_a_large_jpeg_is_decoded_at_the_smallest_scale_that_leaves_a_margin(width, ratio):
    noise = np.random.default_rng(0).integers(64, 192, (width * 3 // 4, width, 3), np.uint8)
    encoded = encode(Image.fromarray(noise), "JPEG", subsampling=0)
    reduced = Image.open(io.BytesIO(encoded))
    reduced.draft("RGB", (width // ratio, len(noise) // ratio))
    expected = reduced.resize((32, 32), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(decode_and_resize(encoded, (32, 32)), expected, atol=1.5)


def test_training_gets_the_same_pixels_as_serving():
    for encoded in SERVED.values():
        served = decode_and_resize(encoded, (20, 24))
        np.testing.assert_array_equal(decode_file(encoded, (20, 24))[0], served)


def test_an_orientation_written_in_32_bits_is_obeyed():
    block = b"Exif\0\0MM\0*\0\0\0\x08\0\x01" + b"\x01\x12\0\x04\0\0\0\x01\0\0\0\x06" + bytes(4)
    assert decode_image(encode(picture(56, 40), "JPEG", exif=block)).shape == (56, 40, 3)


@pytest.mark.parametrize("block", [b"Exif\0\0", b"Exif\0\0II*\0\xff\xff\xff\xff", exif(6)[:24]])
def test_a_broken_exif_block_leaves_the_image_as_stored(block):
    assert decode_image(encode(picture(56, 40), "JPEG", exif=block)).shape == (40, 56, 3)


@pytest.mark.parametrize("name", OVERSIZED)
def test_too_many_pixels_are_refused_from_the_header(name):
    with pytest.raises(tf.errors.InvalidArgumentError, match="over 120,000,000 pixels"):
        decode_image(OVERSIZED[name])


@pytest.mark.parametrize("name", CUT_OFF)
def test_a_cut_off_file_is_an_error(name):
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode_image(CUT_OFF[name])


@pytest.mark.parametrize(
    "encoded",
    [b"", b"hello", encode(picture().quantize(), "BMP"), encode(picture(), "TIFF")],
    ids=["empty", "text", "bmp", "tiff"],
)
def test_other_formats_are_an_error(encoded):
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a JPEG, PNG, WebP or GIF"):
        decode_image(encoded)


def test_a_gif_whose_first_frame_does_not_fill_it_is_an_error():
    gif = SERVED["plain.gif"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fill"):
        decode_image(gif[:6] + (99).to_bytes(2, "little") + gif[8:])
