import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from PIL import Image

import mlml_keras as mlml
from mlml_cli.main import main
from tests.support.photos import tiny_backbone, write_photos


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Tables of photos, a config for a tiny backbone, and a model trained on them."""
    folder = tmp_path_factory.mktemp("work")
    table = write_photos(folder / "train", 200)
    table.mask(np.random.default_rng(9).random(table.shape) < 0.6).to_csv(folder / "train.csv")
    write_photos(folder / "test", 40, seed=1).to_csv(folder / "test.csv")
    tiny_backbone().save(folder / "tiny.keras")
    config = {"backbone": {"name": str(folder / "tiny.keras")}, "head": {"tune": False, "folds": 2}}
    (folder / "tiny.yaml").write_text(json.dumps(config))
    arguments = "train {0}/train.csv --config {0}/tiny.yaml --out {0}/model".format(folder)  # noqa: UP032
    assert main(arguments.split()) == 0
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    """Runs a command line in `folder`, and returns its standard output or its message."""
    monkeypatch.chdir(folder)

    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def command(line, *python_options):
    return [sys.executable, *python_options, "-m", "mlml_cli", *line.split()]


def test_evaluate_prints_json(run):
    metrics = json.loads(run("evaluate model test.csv --json"))
    assert all(0.9 < metrics[name] <= 1 for name in ("map", "ranking_ap", "macro_f1"))
    assert 0.7 < metrics["ranking_auc"] <= 1


def test_evaluate_names_what_it_cannot_score(run):
    pd.read_csv("test.csv").assign(blue=0).drop(columns="red").to_csv("some.csv", index=False)
    metrics = json.loads(run("evaluate model some.csv --json"))
    assert metrics["unscored_tags"] == ["red", "blue"]
    assert metrics["map"] > 0.9


def test_export_gives_predicts_probabilities_for_images_of_mixed_sizes(run):
    for name, size in [("a.jpg", (50, 30)), ("b.png", (9, 70))]:
        Image.open("test/1-0.png").resize(size).save(name)
    names = ["b.png", "test/1-1.png", "a.jpg"]
    run(f"predict model {' '.join(names)} --out scores.csv")
    scores = pd.read_csv("scores.csv", index_col=0)

    serve = tf.saved_model.load(run("export model --out served").strip()).signatures
    served = serve["serving_default"](image_bytes=[Path(name).read_bytes() for name in names])

    assert list(scores.index) == names
    assert [tag.decode() for tag in served["tags"][0].numpy()] == list(scores)
    assert_allclose(served["probabilities"], scores, atol=1e-5)


def test_evaluate_shows_each_tag(run):
    by_tag = json.loads(run("evaluate model test.csv --json"))["by_tag"]
    lines = [line.split() for line in run("evaluate model test.csv").splitlines()]
    assert ["red", f"{by_tag['red']['ap']:.4f}", f"{by_tag['red']['f1']:.4f}"] in lines


def test_predicted_tags_are_those_that_the_export_calls_yes(run):
    run("predict model test.csv --tags --out tags.csv")
    listed = mlml.read("tags.csv", mlml.ReadOptions(unlisted="no"))
    tagger = mlml.load("model")
    pixels = np.float32([Image.open(path) for path in listed.images])
    expected = pd.DataFrame(np.asarray(tagger.infer(pixels)["predicted"]), columns=tagger.tags)
    assert_allclose(listed.labels, expected[list(listed.tags)])


def test_suggest_keeps_a_list_that_has_answers(run):
    for _ in range(2):
        run("suggest model train.csv --out answers.csv --count 3")
    pd.read_csv("answers.csv").assign(value="y").to_csv("answers.csv", index=False)
    assert "would be lost" in run("suggest model train.csv --out answers.csv", status=2)
    assert (mlml.read("answers.csv").labels[:] == 1).sum() >= 3


@pytest.mark.parametrize(
    "line",
    [
        "predict model test.csv --out mine-1.csv",
        "complete model test.csv --out mine-2.csv",
        "suggest model test.csv --out mine-3.csv",
        "report model test.csv --out mine.html",
    ],
)
def test_a_users_file_is_replaced_only_with_overwrite(run, line):
    out = Path(line.split()[-1])
    out.write_text("hours of labelling")
    assert "--overwrite" in run(line, status=2)
    assert out.read_text() == "hours of labelling"
    run(f"{line} --overwrite")
    assert out.read_text() != "hours of labelling"


def test_unreadable_image_keeps_a_blank_row(run):
    Path("empty.jpg").touch()
    run("predict model empty.jpg test/1-0.png --out scores.csv")
    assert pd.read_csv("scores.csv", index_col=0).isna().all(axis=1).tolist() == [True, False]


def test_feature_model_trains_exports_finetunes_and_exports_again(run):
    features = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    labels = np.float32(features[:, :3] > 0)
    np.savez("old.npz", features=features, labels=labels[:, :2], tags=["a", "b"])
    np.savez("new.npz", features=features, labels=labels[:, 2:], tags=["c"])
    np.save("features.npy", features)

    run("train old.npz --out first")
    run("export first --out served-features")
    run("finetune first new.npz --out second")
    version = run("export second --out served-features").strip()
    run("predict second features.npy --out scores.csv")

    scores = pd.read_csv("scores.csv", index_col=0)
    assert np.mean((scores > 0.5) == labels, axis=0).min() > 0.93
    served = tf.saved_model.load(version).signatures["serving_default"](features=features)
    assert Path(version).name == "2"
    assert_allclose(served["probabilities"], scores, atol=1e-5)


@pytest.mark.parametrize("method", ["ranker", "ranking_loss"])
def test_ranking_methods_train_and_export_as_usual(run, method):
    features = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    np.savez("ranked.npz", features=features, labels=np.float32(features > 0.3), tags=list("abcd"))
    Path("method.yaml").write_text(f"method: {method}")

    run(f"train ranked.npz --config method.yaml --out {method}")
    version = run(f"export {method} --out served-{method}").strip()

    assert json.loads(run(f"evaluate {method} ranked.npz --json"))["ranking_ap"] > 0.95
    served = tf.saved_model.load(version).signatures["serving_default"](features=features)
    assert_allclose(served["probabilities"], mlml.load(method).predict_proba(features), atol=1e-5)


def test_labels_are_completed_suggested_and_reported(run):
    run("complete model train.csv --out completed.csv")
    run("suggest model train.csv --out to_label.csv --count 7")
    run("report model test.csv --out report.html")
    assert json.loads(run("inspect completed.csv --json"))["unknown"] == 0
    assert len(pd.read_csv("to_label.csv")) >= 7
    assert "yellow" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere.csv --out new", "nowhere.csv"),
        ("train --out new", "no data"),
        ("train train.csv --out test", "not a model folder"),
        ("train train.csv --out train.csv", "not a model folder"),
        ("finetune model train.csv --overwrite --out model", "also an input"),
        ("finetune model/model.keras train.csv --out model", "also an input"),
        ("train train.csv --config tiny.yaml --overwrite --out tiny.keras", "also an input"),
        ("predict model test.csv --overwrite --out ./test.csv", "also an input"),
        ("predict model test --out test/1-0.png", "not a .csv file"),
        ("predict model test --out scores.xlsx", "not a .csv file"),
        ("predict model test --out train", "is a folder"),
        ("evaluate test test.csv", "not a model folder"),
        ("export model --out test", "no part of an export"),
    ],
)
def test_mistake_exits_2_with_one_message(run, line, message):
    (printed,) = run(line, status=2).splitlines()
    assert message in printed


@pytest.mark.parametrize("call", ["complete", "suggest", "write_report"])
def test_python_calls_keep_users_files_and_their_own_inputs(folder, call):
    write, tagger, table = getattr(mlml, call), mlml.load(folder / "model"), folder / "test.csv"
    with pytest.raises(mlml.InputError, match="would be lost"):
        write(tagger, table, folder / "train.csv")
    for data, out in [(table, table), (mlml.read(table), table), (table, folder / "test/1-0.png")]:
        with pytest.raises(mlml.InputError, match="also an input"):
            write(tagger, data, out, overwrite=True)


def test_tags_that_the_model_does_not_know_are_named(run):
    pd.read_csv("test.csv").assign(pink=0).to_csv("pink.csv", index=False)
    assert json.loads(run("evaluate model pink.csv --json"))["tags_not_in_model"] == ["pink"]
    assert "'pink'" in run("complete model pink.csv --out pink-filled.csv", status=2)


def test_cache_is_shown_and_cleared(run):
    run("evaluate model test.csv")
    assert ": 0 entries" not in run("cache")
    assert ": 0 entries" in run("cache --clear")


@pytest.mark.parametrize(
    ("line", "unwanted"), [("--help", "numpy"), ("inspect test.csv --json", "tensorflow")]
)
def test_light_commands_leave_heavy_imports_out(folder, line, unwanted):
    done = subprocess.run(command(line, "-Ximporttime"), cwd=folder, capture_output=True, text=True)
    assert (done.returncode, "mlml_cli" in done.stderr, unwanted in done.stderr) == (0, True, False)


def test_killed_run_leaves_the_old_model_and_goes_on_from_its_work(folder, tmp_path):
    mlml.load(folder / "model").with_tags(["old"]).save(tmp_path / "model")
    write_photos(tmp_path / "photos", 600).to_csv(tmp_path / "many.csv")
    line = f"train many.csv --config {folder}/tiny.yaml --out model"
    noisy = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    options = {"cwd": tmp_path, "env": {**noisy, "MLML_CACHE_DIR": str(tmp_path / "cache")}}

    def entries():
        return {path: path.stat().st_ino for path in tmp_path.glob("cache/*/*/*.npy")}

    with subprocess.Popen(command(line), **options) as process:
        while len(entries()) < 50 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    done_before = entries()
    assert process.returncode == -signal.SIGKILL
    assert mlml.load(tmp_path / "model").tags == ("old",)

    again = subprocess.run(command(line), capture_output=True, text=True, check=True, **options)

    assert done_before.items() <= entries().items()
    assert len(mlml.load(tmp_path / "model").tags) == 4
    # Nothing of TensorFlow's is printed.
    assert again.stdout == ""
    openings = [note.split()[0] for note in again.stderr.splitlines()]
    assert openings == [
        "many.csv:",
        "Running",
        "Running",
        "Fitting",
        "Objective:",
        "Held-out",
        *("tag", "red", "green", "blue", "yellow"),
        "Saved",
    ]
