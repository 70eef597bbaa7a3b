import shutil

import numpy as np
import pytest

from data_pipelines.errors import InputError
from data_pipelines.readers.ckplus import CKPlusOptions, is_ckplus, read_ckplus


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def ckplus(tmp_path):
    """Two sequences of three frames. Only the first has an emotion."""
    codes = {"S005/001": "  1.2000000e+01  0.0000000e+00\n", "S010/002": "1 3\n64 0\n25 2\n"}
    for sequence, lines in codes.items():
        stem = f"{sequence}/{sequence.replace('/', '_')}_0000000"
        for frame in (1, 2, 3):
            write(tmp_path / f"cohn-kanade-images/{stem}{frame}.png")
        write(tmp_path / f"FACS/{stem}3_facs.txt", lines)
    write(tmp_path / "Emotion/S005/001/S005_001_00000003_emotion.txt", "5")
    (tmp_path / "Emotion/S010/002").mkdir(parents=True)
    return tmp_path


def present(data):
    return [[data.tags[tag] for tag in np.flatnonzero(row == 1)] for row in data.labels]


def test_a_listed_unit_is_present_even_at_intensity_zero_and_the_rest_are_absent(ckplus):
    data = read_ckplus(ckplus, CKPlusOptions())
    assert present(data) == [["AU12"], ["AU1", "AU25"]]
    assert (data.labels == 0).sum() == 2 * 16 - 3


def test_a_row_is_a_peak_with_its_subject_and_first_frame(ckplus):
    data = read_ckplus(ckplus, CKPlusOptions())
    assert data.faces
    assert data.ids[1] == "cohn-kanade-images/S010/002/S010_002_00000003.png"
    assert data.images[1] == ckplus / data.ids[1]
    assert data.neutral_images[1].name == "S010_002_00000001.png"
    assert list(data.groups) == ["S005", "S010"]


def test_other_units_can_be_chosen(ckplus):
    data = read_ckplus(ckplus, CKPlusOptions(action_units=(64, 12)))
    assert data.tags == ("AU64", "AU12")
    assert data.labels.tolist() == [[0, 1], [1, 0]]


def test_uncoded_frames_are_unlabelled_rows(ckplus):
    data = read_ckplus(ckplus, CKPlusOptions(uncoded_frames=True))
    assert np.isnan(data.labels).sum(axis=1).tolist() == [16, 16, 0] * 2
    assert list(data.groups) == ["S005"] * 3 + ["S010"] * 3


def test_archives_unpacked_one_level_down_are_found_and_macos_strays_are_not(ckplus):
    write(ckplus / "__MACOSX/FACS/S005/001/._S005_001_00000003_facs.txt", "\0")
    write(ckplus / "FACS/S005/001/._S005_001_00000003_facs.txt", "\0")
    for part, archive in [("FACS", "labels"), ("cohn-kanade-images", "extended")]:
        shutil.move(ckplus / part, ckplus / archive / part)
    assert is_ckplus(ckplus)
    assert present(read_ckplus(ckplus, CKPlusOptions())) == [["AU12"], ["AU1", "AU25"]]


def test_other_paths_are_not_taken_for_ckplus(ckplus):
    assert not is_ckplus(ckplus / "FACS")
    assert not is_ckplus(ckplus / "Emotion/S005/001/S005_001_00000003_emotion.txt")


def test_a_sequence_without_codes_is_left_out_and_noted(ckplus):
    shutil.rmtree(ckplus / "FACS/S010")
    data = read_ckplus(ckplus, CKPlusOptions())
    assert len(data) == 1
    assert "S010/002" in data.notes[-1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: shutil.rmtree(root / "FACS"), "no FACS folder"),
        (lambda root: shutil.rmtree(root / "Emotion"), "no Emotion folder"),
        (lambda root: next(root.rglob("S005*3.png")).unlink(), "00000003.png, which is missing"),
        (lambda root: next(root.rglob("S005*facs.txt")).write_text("smile"), "S005.*as numbers"),
    ],
)
def test_a_damaged_folder_is_explained(ckplus, damage, message):
    damage(ckplus)
    with pytest.raises(InputError, match=message):
        read_ckplus(ckplus, CKPlusOptions(sequences="paper"))


@pytest.mark.parametrize(("sequences", "rows"), [("all", 370), ("paper", 327)])
def test_the_rendered_set_has_its_published_size(rendered, sequences, rows):
    assert read_ckplus(rendered, CKPlusOptions(sequences)).labels.shape == (rows, 16)
