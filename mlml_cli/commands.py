"""One function a command. Only those that need the library import it."""

import importlib
import json
import logging
from argparse import Namespace
from types import ModuleType
from typing import Any

from data_pipelines import cache as array_cache
from data_pipelines import inspection, readers
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.errors import InputError
from data_pipelines.readers.options import split_names
from data_pipelines.writers.outputs import check_not_inputs
from data_pipelines.writers.score_table import write_scores, write_tag_lists
from mlml_cli.destinations import output_file
from mlml_cli.metrics_table import metrics_table
from mlml_cli.quiet import import_library
from mlml_cli.reading_options import given_reading_options
from mlml_cli.threshold_table import threshold_table

logger = logging.getLogger("mlml_keras")


def inspect(arguments: Namespace) -> None:
    summary = inspection.inspect_sources(arguments.data, _read_options(arguments))
    print(_as_json(summary) if arguments.json else inspection.as_text(summary))


def train(arguments: Namespace) -> None:
    mlml = import_library()
    config = _config(arguments, preset=arguments.preset, faces={} if arguments.faces else None)
    mlml.check_model_folder(
        arguments.out, overwrite=arguments.overwrite, inputs=config.backbone.names
    )
    _save(mlml.train(config=config, previous_model=arguments.out), arguments)


def finetune(arguments: Namespace) -> None:
    model_files = [arguments.model, arguments.model / "model.keras"]
    mlml = import_library()
    mlml.check_model_folder(arguments.out, overwrite=arguments.overwrite, inputs=model_files)
    config = _config(arguments)
    mlml.distribution_strategy(config.distribution)  # Workers must meet before a model loads.
    tagger = mlml.load(arguments.model)
    _save(mlml.finetune(tagger, config=config, replace_tags=arguments.replace_tags), arguments)


def evaluate(arguments: Namespace) -> None:
    mlml = import_library()
    metrics = mlml.evaluate(_load_for_scoring(arguments), _labelled_data(arguments))
    print(_as_json(metrics) if arguments.json else metrics_table(metrics))


def predict(arguments: Namespace) -> None:
    outputs = output_file(arguments, ".csv")
    data = readers.read_inputs(arguments.data, _read_options(arguments))
    check_not_inputs([arguments.out], data.files())
    tagger = _load_for_scoring(arguments)
    probabilities = tagger.stream_proba(data)
    with outputs.drafts() as (draft,):
        if arguments.tags:
            write_tag_lists(draft, data.ids, probabilities, tagger.tags_that_apply)
        else:
            write_scores(draft, data.ids, tagger.tags, probabilities)
    logger.info("Wrote %s.", arguments.out)


def threshold(arguments: Namespace) -> None:
    if bool(arguments.data) == (arguments.value is not None):
        raise InputError("Give DATA with --precision or --recall, and none with --value.")
    mlml = import_library()
    mlml.check_model_folder(arguments.out, overwrite=arguments.overwrite)
    tagger = mlml.load(arguments.model)
    tags = split_names(arguments.tags) if arguments.tags else tagger.tags
    if arguments.data:
        request = {"precision": arguments.precision, "recall": arguments.recall}
        points = mlml.choose_thresholds(tagger, _labelled_data(arguments), tags=tags, **request)
        if not any(points.values()):
            raise InputError("No threshold was set. Ask for less, or label more examples.")
        print(threshold_table(points))
    else:
        tagger.set_thresholds(dict.fromkeys(tags, arguments.value))
    _save(tagger, arguments)


def export(arguments: Namespace) -> None:
    tagger = import_library().load(arguments.model)
    options = {"top_k": arguments.top_k, "overwrite": arguments.overwrite}
    print(tagger.export(arguments.out, arguments.format, **options))


def label(arguments: Namespace) -> None:
    mlml = import_library()
    check_not_inputs([arguments.save] if arguments.save else [], [arguments.model])
    mlml.label(
        arguments.data,
        arguments.out,
        tagger=arguments.model and mlml.load(arguments.model),
        config=_config(arguments, preset=arguments.preset),
        save=arguments.save,
        port=arguments.port,
        open_browser=not arguments.no_browser,
    )


def complete(arguments: Namespace) -> None:
    output_file(arguments, ".csv")
    mlml = import_library()
    tagger, options = mlml.load(arguments.model), _read_options(arguments)
    mlml.complete(tagger, arguments.data, arguments.out, options, overwrite=arguments.overwrite)


def suggest(arguments: Namespace) -> None:
    output_file(arguments, ".csv")
    mlml = import_library()
    tagger, count = mlml.load(arguments.model), _given({"count": arguments.count})
    mlml.suggest(
        tagger, _labelled_data(arguments), arguments.out, overwrite=arguments.overwrite, **count
    )


def report(arguments: Namespace) -> None:
    output_file(arguments, ".html")
    mlml = import_library()
    tagger, data = mlml.load(arguments.model), _labelled_data(arguments)
    mlml.write_report(tagger, data, arguments.out, overwrite=arguments.overwrite)
    logger.info("Wrote %s.", arguments.out)


def reproduce(arguments: Namespace) -> None:
    print(
        import_library().reproduce(arguments.config, arguments.out, overwrite=arguments.overwrite)
    )


def cache(arguments: Namespace) -> None:
    if arguments.clear:
        array_cache.clear_cache()
    folder, entries, size, limit = array_cache.cache_usage()
    print(f"{folder}: {entries:,} entries, {size:.2f} GB of {limit:g} GB")


def _load_for_scoring(arguments: Namespace) -> Any:
    precision = None if arguments.precision == "auto" else arguments.precision
    return _scoring_copies().load_for_scoring(arguments.model, precision)


def _scoring_copies() -> ModuleType:
    import_library()
    return importlib.import_module("mlml_keras.models.scoring_copy")


def _save(tagger: Any, arguments: Namespace) -> None:
    if import_library().is_chief():
        tagger.save(arguments.out, overwrite=arguments.overwrite)
        _scoring_copies().keep_scoring_copy(tagger, arguments.out)
        logger.info("Saved the model in %s.", arguments.out)


def _config(arguments: Namespace, **options: Any) -> Any:
    options |= {
        "data": arguments.data or None,
        "seed": arguments.seed,
        "precision": arguments.precision,
        "detail": arguments.detail,
        "tags": split_names(arguments.tags) if arguments.tags else None,
        "read": given_reading_options(arguments),
    }
    return import_library().load_config(arguments.config, **_given(options))


def _labelled_data(arguments: Namespace) -> LabelledData:
    return readers.as_data(arguments.data, _read_options(arguments))


def _read_options(arguments: Namespace) -> readers.ReadOptions:
    return readers.ReadOptions(**given_reading_options(arguments))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _as_json(result: dict[str, Any]) -> str:
    return json.dumps(result, indent=2, allow_nan=False)
