from pathlib import Path

import pytest

import mlml_keras as mlml

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


def from_text(tmp_path, text, **overrides):
    (tmp_path / "config.yaml").write_text(text, "utf-8-sig")
    return mlml.load_config(tmp_path / "config.yaml", **overrides)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_shipped_config_is_valid(path):
    assert mlml.load_config(path) != mlml.Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed: 1", "Unknown key `sed`; did you mean `seed`"),
        ("head: {fodls: 3}", "did you mean `head.folds`"),
        ("image_size: 112", "did you mean `backbone.image_size`"),
        ("read: {imges: x}", "did you mean `read.images`"),
        ("end_to_end: {epochs: -1}", "`end_to_end.epochs`.*got -1"),
        ("preset: quick", "'fast', 'default' or 'best'"),
        ("seed: [", "Cannot read the config"),
        ("seed: !!python/name:os.getcwd", "Cannot read the config"),
    ],
)
def test_mistake_is_named(tmp_path, text, message):
    with pytest.raises(mlml.InputError, match=message):
        from_text(tmp_path, text)


def test_options_override_the_file_which_overrides_its_preset(tmp_path):
    config = from_text(tmp_path, "preset: fast\nseed: 1\nhead: {folds: 7}", seed=2)
    assert (config.seed, config.head.folds, config.head.tune) == (2, 7, False)


def test_values_that_yaml_misreads_mean_what_they_say(tmp_path):
    config = from_text(tmp_path, "read: {unlisted: no}\nend_to_end: {learning_rate: 1e-4}")
    assert (config.read.unlisted, config.end_to_end.learning_rate) == ("no", 1e-4)


def test_mistyped_estimator_argument_is_named(shared):
    with pytest.raises(mlml.InputError, match="did you mean `kernel`"):
        mlml.train(
            shared / "data/features/emotions-train.npz", mlml.Config(classifier={"kernal": 1})
        )
