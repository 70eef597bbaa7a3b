import cv2
import numpy as np
import pytest
from PIL import Image

from data_pipelines.errors import InputError
from data_pipelines.faces.alignment import ANCHORS, align_face
from data_pipelines.faces.detection import FaceFinder, face_finder
from data_pipelines.faces.pipeline import face_inputs
from data_pipelines.faces.points import INNER_POINTS, MIRRORED

SIZE = 112


@pytest.fixture
def photo(london):
    return Image.open(london / "001_smiling.jpg")


def inputs_of(image, path, **options):
    image.save(path, **options)
    (inputs,) = face_inputs([path], SIZE)
    return inputs


def assert_same_face(found, expected):
    offsets = (found["landmarks"] - expected["landmarks"])[INNER_POINTS]
    assert np.linalg.norm(offsets, axis=1).mean() < 0.015 * SIZE
    middles = [inputs["face"][30:90, 30:82].mean(axis=2).ravel() for inputs in (found, expected)]
    assert np.corrcoef(middles)[0, 1] > 0.93


@pytest.mark.parametrize("width", [40, 100, 700])
def test_alignment_undoes_a_similarity_in_pixels_and_landmarks_alike(width):
    upright = np.random.default_rng(0).uniform(0.2, 0.8, (68, 2)) @ (1, 1j)
    upright[list(ANCHORS)] = list(ANCHORS.values())
    turned = upright * width * np.exp(0.3j) + (300 + 50j)
    landmarks = np.stack([turned.real, turned.imag], axis=1)
    rows, columns = np.indices((1000, 1000))
    spot = 255 * np.exp(-(np.abs(columns + 1j * rows - turned[0]) ** 2) / (0.05 * width) ** 2)

    pixels, aligned = align_face(np.dstack([spot] * 3).astype(np.uint8), landmarks, SIZE)

    np.testing.assert_allclose(aligned @ (1, 1j), upright * SIZE - (0.5 + 0.5j), atol=1e-3)
    moments = cv2.moments(pixels[..., 0])
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    np.testing.assert_allclose(centre, aligned[0], atol=0.15)


def test_fine_stripes_on_a_large_face_blur_instead_of_aliasing():
    landmarks = np.zeros((68, 2))
    landmarks[list(ANCHORS)] = [(900 * at.real + 50, 900 * at.imag + 50) for at in ANCHORS.values()]
    stripes = np.zeros((1000, 1000, 3), np.uint8)
    stripes[::2] = 255
    assert align_face(stripes, landmarks, SIZE).pixels.std() < 2


def test_landmarks_agree_with_plain_dlib(photo, dlib_model):
    import dlib

    pixels = np.asarray(photo)
    (box,) = dlib.get_frontal_face_detector()(pixels)
    plain = [(p.x, p.y) for p in dlib.shape_predictor(str(dlib_model))(pixels, box).parts()]
    errors = np.linalg.norm(face_finder().find(pixels).landmarks - plain, axis=1)
    assert errors.mean() < 0.015 * box.width()


def test_each_point_lies_opposite_its_mirror_image(london):
    faces = face_inputs(sorted(london.glob("*smiling.jpg")), SIZE)
    landmarks = np.mean([face["landmarks"] for face in faces], axis=0)
    reflected = (SIZE - 1, 0) + (-1, 1) * landmarks[list(MIRRORED)]
    nearest = np.linalg.norm(landmarks[:, None] - reflected, axis=2).argmin(axis=1)
    assert nearest.tolist() == list(range(68))


def sideways_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def far_away(photo):
    scene = Image.new("RGB", (2400, 1800), "grey")
    scene.paste(photo, (1500, 200))
    return scene


VARIANTS = {
    "grey.png": (lambda photo: photo.convert("L"), {}),
    "rgba.png": (lambda photo: photo.convert("RGBA"), {}),
    "16-bit.png": (lambda photo: Image.fromarray(np.uint16(photo.convert("L")) * 257), {}),
    "exif.jpg": (lambda photo: photo.rotate(90), {"exif": sideways_exif()}),
    "tilted.png": (lambda photo: photo.rotate(15, Image.BICUBIC), {}),
    "large.jpg": (lambda photo: photo.resize((2400, 2400)), {}),
    "distant.jpg": (far_away, {}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_kind_of_photo_gives_the_same_face(photo, tmp_path, name):
    change, options = VARIANTS[name]
    found = inputs_of(change(photo), tmp_path / name, **options)
    assert_same_face(found, inputs_of(photo, tmp_path / "plain.png"))


@pytest.mark.parametrize("width", [48, 200])
def test_a_crop_from_brows_to_chin_gives_the_same_face(photo, tmp_path, width):
    landmarks = face_finder().find(np.asarray(photo)).landmarks
    crop = photo.crop((*landmarks.min(axis=0), *landmarks.max(axis=0)))
    crop.thumbnail((width, width))
    assert_same_face(inputs_of(crop, tmp_path / "crop.png"), inputs_of(photo, tmp_path / "a.png"))


def test_of_several_faces_the_largest_is_used_and_reported_on_each_run(
    photo, london, tmp_path, caplog
):
    pair = Image.new("RGB", (800, 480))
    pair.paste(Image.open(london / "004_neutral.jpg").resize((320, 320)))
    pair.paste(photo, (320, 0))
    for _ in range(2):
        found = inputs_of(pair, tmp_path / "pair.png")
    assert caplog.text.count("pair.png shows 2 faces") == 2
    assert_same_face(found, inputs_of(photo, tmp_path / "plain.png"))


def test_rows_stay_in_step_around_photos_that_fail(london, faceless, tmp_path):
    sliver = tmp_path / "sliver.png"
    Image.new("L", (3000, 1)).save(sliver)
    good = sorted(london.glob("*.jpg"))[:12]
    bad = [faceless, tmp_path / "missing.jpg", sliver]
    found = list(face_inputs([good[0], *bad, *good[1:]], SIZE))

    for path, error in zip(bad, found[1:4], strict=True):
        assert isinstance(error, InputError)
        assert path.name in str(error)
    for path, inputs in zip(good, [found[0], *found[4:]], strict=True):
        alone = face_finder().find(np.asarray(Image.open(path)))
        expected = align_face(np.asarray(Image.open(path)), alone.landmarks, SIZE)
        np.testing.assert_allclose(inputs["landmarks"], expected.landmarks, atol=0.3)


def test_a_second_pass_comes_from_the_cache(london, faceless, monkeypatch):
    photos = [london / "007_neutral.jpg", faceless]
    first, _ = face_inputs(photos, SIZE)
    monkeypatch.delattr(FaceFinder, "find")
    again, error = face_inputs(photos, SIZE)
    np.testing.assert_equal(again, first)
    assert "no face" in str(error)


def test_a_neutral_photo_adds_its_own_face_or_its_own_error(london, faceless):
    smiling, neutral = london / "001_smiling.jpg", london / "001_neutral.jpg"
    paired, error = face_inputs([smiling, smiling], SIZE, [neutral, faceless])
    (alone,) = face_inputs([neutral], SIZE)
    np.testing.assert_equal(paired["neutral_face"], alone["face"])
    np.testing.assert_equal(paired["neutral_landmarks"], alone["landmarks"])
    assert "wall.png" in str(error)
