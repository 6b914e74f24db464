"""The `imgshard` command."""

import argparse
import gc
import json
import os
import sys
from typing import Any, NoReturn

import imgshard

from .arguments import command_parser
from .machine import tune_memory
from .transforms.errors import ImgshardError, TooManyRejected
from .transforms.messages import say


def run() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Every core has a worker of its own.
    tune_memory()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # As in `imgshard inspect out | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    gc.freeze()  # Or the interpreter would spend a third of a second collecting Beam on its way out.
    sys.exit(code)


def main(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments)
    except ImgshardError as error:
        say(f"imgshard: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        print("Interrupted." + " Run the same command to resume." * ("convert" in arguments[:1]), file=sys.stderr)
        return 130


def _dispatch(arguments: list[str]) -> int:
    parser = command_parser()
    parsed, unknown = parser.parse_known_args(arguments)
    if unknown and parsed.command == "convert":
        from .runners import without_beam_logs

        with without_beam_logs():
            from .runners.beam_options import part_arguments
        ours, beams = part_arguments(arguments)
        parsed = parser.parse_args(ours, argparse.Namespace(beam_options=beams))
    elif unknown:
        parser.parse_args(arguments)
    options = vars(parsed)
    command, as_json = options.pop("command"), options.pop("json", False)

    def show(result: Any) -> None:
        if as_json:
            print(json.dumps(result.to_json(), indent=1))
        elif not options.get("quiet") or options.get("dry_run"):
            print(result)

    try:
        result = getattr(imgshard, command)(**options)
    except TooManyRejected as error:
        show(error.summary)
        raise
    show(result)
    return 0 if getattr(result, "ok", True) else 1
