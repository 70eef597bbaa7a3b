"""What an export leaves on disk, when it succeeds and when it does not."""

import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from data_pipelines.errors import InputError
from mlml_keras.serving.export import export
from mlml_keras.serving.versions import next_version
from tests.serving.loading import meta_graph
from tests.serving.tiny_models import feature_model

SETTINGS = ["batching.config", "models.config"]
EXPORT_FOR_EVER = """
import sys
from mlml_keras.serving.export import export
from tests.serving.tiny_models import feature_model
while True:
    export(feature_model(), sys.argv[1])
"""


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def add_empty_version(folder):
    with next_version(folder) as draft:
        draft.mkdir()
        (draft / "saved_model.pb").touch()


def test_versions_count_up_and_nothing_is_printed(tmp_path, capfd):
    model = feature_model()
    assert [export(model, tmp_path), export(model, str(tmp_path))] == [tmp_path / n for n in "12"]
    assert visible(tmp_path) == ["1", "2", *SETTINGS]
    assert capfd.readouterr().out == ""


def test_the_next_version_follows_the_highest_number(tmp_path):
    for name in ("9", "010"):
        add_empty_version(tmp_path)
        max(tmp_path.glob("[0-9]*"), key=lambda path: int(path.name)).rename(tmp_path / name)
    add_empty_version(tmp_path)
    assert visible(tmp_path) == ["010", "11", "9", *SETTINGS]


def test_exports_at_the_same_time_each_get_a_version(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_empty_version, [tmp_path] * 8))
    assert visible(tmp_path) == [*"12345678", *SETTINGS]


def test_the_config_has_the_path_that_the_container_sees(image_export):
    text = (image_export.parent / "models.config").read_text()
    [config] = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert (config.name, config.base_path) == ("photos", "/models/photos")
    assert config.model_platform == "tensorflow"


@pytest.mark.parametrize("name", SETTINGS)
def test_an_edited_config_is_kept(tmp_path, name):
    add_empty_version(tmp_path)
    (tmp_path / name).write_text("# pinned")
    add_empty_version(tmp_path)
    assert (tmp_path / name).read_text() == "# pinned"


def test_a_top_k_of_zero_is_refused(tmp_path):
    with pytest.raises(InputError, match="at least 1"):
        export(feature_model(), tmp_path, top_k=0)


def test_the_weights_are_stored_once_and_the_optimizers_not_at_all(image_model, image_export):
    weights = sum(weight.numpy().nbytes for weight in image_model.weights)
    assert weights < sum(map(len, contents(image_export / "variables").values())) < 1.05 * weights


def test_the_graph_does_not_demand_xla(image_export):
    assert b"_XlaMustCompile" not in meta_graph(image_export).SerializeToString()


@pytest.mark.parametrize("other", ["notes.txt", "2024/photo.jpg", "voc/1/saved_model.pb"])
def test_a_folder_that_holds_something_else_is_refused_untouched(tmp_path, other):
    (tmp_path / other).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / other).touch()
    with pytest.raises(InputError, match=f"holds {Path(other).parts[0]}"):
        export(feature_model(), tmp_path)
    assert list(contents(tmp_path)) == [tmp_path / other]


def test_a_file_is_not_overwritten(tmp_path):
    (tmp_path / "labels.csv").touch()
    with pytest.raises(InputError, match="is a file"):
        export(feature_model(), tmp_path / "labels.csv")


def test_an_export_that_scores_differently_is_not_published(tmp_path):
    model = feature_model()
    infer = model.infer
    model.infer = lambda rows, counts: infer(rows + tf.random.normal(tf.shape(rows)))
    with pytest.raises(InputError, match="not published"):
        export(model, tmp_path)
    assert visible(tmp_path) == []


def test_a_model_with_nan_weights_is_not_published(tmp_path):
    model = feature_model()
    model.head.bias.assign(model.head.bias * np.nan)
    with pytest.raises(InputError, match="NaN"):
        export(model, tmp_path)
    assert visible(tmp_path) == []


def test_running_out_of_room_leaves_the_earlier_versions_alone(tmp_path):
    add_empty_version(tmp_path)
    before, model = contents(tmp_path), feature_model(width=50_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Could not write the export in .*: File too large$"):
            export(model, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_a_killed_export_publishes_nothing_and_the_next_one_tidies_up(tmp_path, pytestconfig):
    command = [sys.executable, "-c", EXPORT_FOR_EVER, tmp_path]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath) as process:
        try:
            stop_while_writing(process, tmp_path)
        finally:
            process.kill()
    [draft] = tmp_path.glob(".partial-*/draft/[0-9]*")
    assert draft.name not in visible(tmp_path)

    assert export(feature_model(), tmp_path) == tmp_path / draft.name
    assert not list(tmp_path.glob(".partial-*"))


def stop_while_writing(process, folder):
    while True:
        time.sleep(0.02)
        assert process.poll() is None
        process.send_signal(signal.SIGSTOP)
        if list(folder.glob(".partial-*/draft/*/variables")):
            return
        process.send_signal(signal.SIGCONT)
