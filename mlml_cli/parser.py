"""The command's arguments."""

import argparse
from importlib.metadata import version
from pathlib import Path

from mlml_cli.reading_options import add_reading_options

_DATA = "a label file or folder, or tfds:NAME"
_OVERWRITE = "also replace files that were edited or are not earlier outputs; never an input"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mlml", description="Learn multi-label taggers from labels that are mostly missing."
    )
    parser.add_argument("--version", action="version", version=version("mlml-keras"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(
        name: str, summary: str, *, model: bool = True, out: str = ""
    ) -> argparse.ArgumentParser:
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence)
        if model:
            command.add_argument("model", type=Path, metavar="DIR", help="a model folder")
        if out:
            command.add_argument("--out", type=Path, required=True, help=out)
            command.add_argument("--overwrite", action="store_true", help=_OVERWRITE)
        return command

    command = add("inspect", "show how data is read", model=False)
    _add_data(command)
    _add_json(command)

    command = add("train", "train a tagger", model=False, out="the model folder to write")
    _add_data(command, nargs="*")
    _add_config(command)
    command.add_argument(
        "--preset", choices=("fast", "default", "best"), help="less time, or more accuracy"
    )
    command.add_argument("--faces", action="store_true", help="learn facial action units")

    command = add("evaluate", "score a tagger on known labels")
    _add_data(command)
    _add_precision(command)
    _add_json(command)

    command = add("predict", "write each tag's probability", out="the CSV file to write")
    _add_data(command, "INPUT", "images, a folder of them, a .npy file, or any DATA")
    command.add_argument("--tags", action="store_true", help="list the tags that apply instead")
    _add_precision(command)

    command = add("threshold", "set when tags apply", out="the model folder to write; may be DIR")
    _add_data(command, nargs="*")
    request = command.add_mutually_exclusive_group(required=True)
    request.add_argument("--precision", type=_share, help="to reach on DATA, such as 0.95 or 95%%")
    request.add_argument("--recall", type=_share, help="to reach on DATA")
    request.add_argument("--value", type=_share, help="the threshold itself; needs no DATA")
    command.add_argument("--tags", metavar="A,B,...", help="the tags to set (all)")

    command = add(
        "export",
        "write a tagger for TF Serving or LiteRT",
        out="the folder of numbered versions, or a .tflite file",
    )
    command.add_argument("--format", choices=("tf_saved_model", "litert"), default="tf_saved_model")
    command.add_argument("--top-k", type=int, metavar="K", help="how many tags top_k gives (5)")

    command = add("finetune", "teach a tagger more tags or labels", out="the model folder to write")
    _add_data(command, nargs="*")
    _add_config(command)
    command.add_argument("--replace-tags", action="store_true", help="keep only DATA's tags")

    command = add("label", "label photos in the browser, while a model learns", model=False)
    _add_data(command, help="a folder of photos, or any DATA of photos")
    command.add_argument("--out", type=Path, required=True, help="the CSV file of answers")
    command.add_argument("--model", type=Path, metavar="DIR", help="a model to start from")
    command.add_argument("--save", type=Path, metavar="DIR", help="for the model (OUT-model)")
    command.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (any that is free)")
    command.add_argument("--no-browser", action="store_true", help="only print the address")
    _add_config(command)
    command.add_argument(
        "--preset", choices=("fast", "default", "best"), help="less time, or more accuracy"
    )

    _add_data(add("complete", "fill in unknown labels", out="the CSV file to write"))

    command = add("suggest", "list the cells most worth labelling", out="the CSV file to write")
    _add_data(command)
    command.add_argument("--count", type=int, help="how many unknown cells to list (200)")

    _add_data(add("report", "show a tagger's results in a page", out="the HTML file to write"))

    command = add("reproduce", "run a paper's experiment", model=False, out="the results folder")
    command.add_argument("config", type=Path, metavar="CONFIG", help="see configs/reproduce")

    command = add("cache", "show or clear the cache", model=False)
    command.add_argument("--clear", action="store_true", help="delete all that it holds")
    return parser


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 0.95 or 95%; got {text!r}") from None


def _add_data(
    command: argparse.ArgumentParser, metavar: str = "DATA", help: str = _DATA, nargs: str = "+"
) -> None:
    command.add_argument("data", nargs=nargs, metavar=metavar, help=help)
    add_reading_options(command)


def _add_config(command: argparse.ArgumentParser) -> None:
    command.add_argument("--config", type=Path, metavar="FILE", help="settings, in YAML")
    command.add_argument(
        "--tags", metavar="A,B,...", help="tags to add, by name; no label is needed"
    )
    command.add_argument("--seed", type=int, help="the same seed gives the same model")
    command.add_argument(
        "--detail", type=int, metavar="N", help="2 or more looks at photos in N by N tiles too (1)"
    )
    _add_precision(command)


def _add_precision(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--precision",
        choices=("auto", "int8", "float16", "bfloat16", "float32"),
        help="what the backbone computes in; auto is the fastest accurate one, or the model's own",
    )


def _add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print JSON")
