"""Image files of every kind, and Pillow's reading of them as the independent answer."""

import io
import struct
import zlib

import numpy as np
from PIL import ExifTags, Image, ImageOps


def picture(width=56, height=40, seed=0):
    """Smooth random colours, so that any turn, flip or swap of channels shows."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encode(image, file_format, **options):
    stream = io.BytesIO()
    image.save(stream, file_format, **options)
    return stream.getvalue()


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[ExifTags.Base.Make] = "A tag before the orientation"
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def as_viewed(encoded):
    """What a viewer shows: upright, on white, in 8 bits."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded)))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def with_alpha(image):
    translucent = image.copy()
    translucent.putalpha(picture(*image.size, seed=1).convert("L"))
    return translucent


def sixteen_bit(image):
    return Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257)


def _served_files():
    rgb, later = picture(), picture(seed=2)
    palette = rgb.quantize(16)
    jpeg = encode(rgb, "JPEG", exif=exif(6))
    animated = {"save_all": True, "append_images": [later]}
    files = {
        "plain.jpg": encode(rgb, "JPEG"),
        "grey.jpg": encode(rgb.convert("L"), "JPEG"),
        "cmyk.jpg": encode(rgb.convert("CMYK"), "JPEG"),
        "progressive.jpg": encode(rgb, "JPEG", progressive=True, exif=exif(8)),
        "restarts.jpg": encode(rgb, "JPEG", restart_marker_rows=1),
        "big-endian-exif.jpg": encode(rgb, "JPEG", exif=exif(6, ">")),
        "orientation-0.jpg": encode(rgb, "JPEG", exif=exif(0)),
        "xmp-before-exif.jpg": jpeg[:2] + b"\xff\xe1\x00\x07http:" + jpeg[2:],
        "padded.jpg": jpeg[:2] + b"\xff\xff\xff" + jpeg[2:],
        "trailer.jpg": jpeg + b"the video of a motion photo",
        "two-pictures.jpg": encode(rgb, "MPO", exif=exif(6), **animated),
        "plain.png": encode(rgb, "PNG"),
        "sideways.png": encode(rgb, "PNG", exif=exif(6)),
        "grey.png": encode(rgb.convert("L"), "PNG"),
        "one-bit.png": encode(rgb.convert("1"), "PNG"),
        "alpha.png": encode(with_alpha(rgb), "PNG"),
        "grey-alpha.png": encode(with_alpha(rgb.convert("L")), "PNG"),
        "palette.png": encode(palette, "PNG"),
        "palette-alpha.png": encode(palette, "PNG", transparency=3),
        "colour-key.png": encode(palette.convert("RGB"), "PNG", transparency=_a_colour(palette)),
        "16-bit.png": encode(sixteen_bit(rgb), "PNG"),
        "animated.png": encode(rgb, "PNG", **animated),
        "lossy.webp": encode(rgb, "WEBP"),
        "lossless.webp": encode(rgb, "WEBP", lossless=True),
        "alpha.webp": encode(with_alpha(rgb), "WEBP"),
        "lossless-alpha.webp": encode(with_alpha(rgb), "WEBP", lossless=True),
        "sideways.webp": encode(rgb, "WEBP", exif=exif(6)),
        "animated.webp": encode(rgb, "WEBP", **animated),
        "plain.gif": encode(rgb, "GIF"),
        "transparent.gif": encode(palette, "GIF", transparency=3, comment="a comment"),
        "local-palette.gif": encode(palette, "GIF", transparency=3, include_color_table=True),
        "animated.gif": encode(rgb, "GIF", loop=0, duration=50, **animated),
    }
    return files | {f"orientation-{n}.jpg": encode(rgb, "JPEG", exif=exif(n)) for n in range(1, 9)}


def _a_colour(image):
    return image.convert("RGB").getpixel((0, 0))


def _oversized_files(side=12_000):
    """Small files whose headers claim `side` by `side` pixels."""
    jpeg, png, gif = SERVED["plain.jpg"], SERVED["plain.png"], SERVED["plain.gif"]
    lossy, lossless, extended = (
        SERVED[f"{kind}.webp"] for kind in ("lossy", "lossless", "animated")
    )
    png_header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return {
        "huge.jpg": _patch(jpeg, jpeg.index(b"\xff\xc0") + 5, struct.pack(">HH", side, side)),
        "huge.png": _patch(png, 12, png_header + struct.pack(">I", zlib.crc32(png_header))),
        "huge.gif": _patch(gif, 6, struct.pack("<HH", side, side)),
        "huge-lossy.webp": _patch(lossy, 26, struct.pack("<HH", side, side)),
        "huge-lossless.webp": _patch(lossless, 21, struct.pack("<I", side << 14 | side)),
        "huge-extended.webp": _patch(extended, 24, side.to_bytes(3, "little") * 2),
    }


def _patch(data, at, new):
    return data[:at] + new + data[at + len(new) :]


SERVED = _served_files()
OVERSIZED = _oversized_files()
CUT_OFF = {
    name: SERVED[name][: len(SERVED[name]) * 9 // 10]
    for name in ("plain.jpg", "progressive.jpg", "plain.png", "lossy.webp", "plain.gif")
}
