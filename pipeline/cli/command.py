"""Running the command: from its arguments to its output and its exit code."""

import argparse
import contextlib
import gc
import json
import os
import signal
import sys
from typing import Any, NoReturn

import imgshard

from ..machine import tune_memory
from ..transforms import storage
from ..transforms.errors import ImgshardError, TooManyRejected, TransformError, UsageError
from ..transforms.messages import say, some
from .arguments import command_parser
from .streams import guard_standard_streams

# A shell gives these codes to a command that the signal ended.
_INTERRUPTED = 128 + signal.SIGINT
_READER_LEFT = 128 + signal.SIGPIPE


def run() -> NoReturn:
    """Run the command as a process of its own, and exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Every core has a worker of its own.
    tune_memory()
    stdout = guard_standard_streams()
    try:
        code = main(sys.argv[1:])
    except SystemExit as request:  # Argparse has printed the help or the version.
        if request.code:
            raise
        code = 0
    sys.stdout.flush()
    if isinstance(stdout.error, BrokenPipeError):  # As in `imgshard inspect out | head`.
        code = _READER_LEFT
    elif stdout.error:
        say(f"imgshard: The command ran, but stdout did not take its result: {stdout.error.strerror}. Redirect it.")
        code = code or 1
    if code == _INTERRUPTED:
        os._exit(code)  # Python would wait for every thread, and some may be waiting for a silent store.
    gc.freeze()  # Or the interpreter would spend a third of a second collecting Beam on its way out.
    sys.exit(code)


def main(arguments: list[str]) -> int:
    """Carry out a command line, and return its exit code."""
    try:
        return _carry_out(_parse(arguments))
    except ImgshardError as error:
        message = f"imgshard: {error}"
        for line in message.split("\n") if isinstance(error, TransformError) else [message]:
            say(line)
        return error.exit_code
    except OSError as error:
        say(f"imgshard: Cannot use {error.filename or 'a file'}: {error.strerror or error}. Mend that, then run again.")
        return 1
    except KeyboardInterrupt:
        if arguments[:1] == ["convert"]:
            say("Interrupted. Run the same command to resume.")
        else:
            say("Interrupted.")
        return _INTERRUPTED


def _parse(arguments: list[str]) -> dict[str, Any]:
    """Return the command and its options. Beam is imported only if some words may be its own."""
    parser = command_parser()
    parsed, unknown = parser.parse_known_args(arguments)
    if not unknown:
        return vars(parsed)
    if parsed.command != "convert":
        return vars(parser.parse_args(arguments))  # This raises the error that names the unknown word.

    from ..runners import without_beam_logs

    with without_beam_logs():
        from ..runners.beam_options import part_arguments
    ours, beams = part_arguments(arguments)
    return vars(parser.parse_args(ours, argparse.Namespace(beam_options=beams)))


def _one_source(paths: list[str], out: str) -> Any:
    """Return what `convert` takes for the words ahead of OUT. Only records can be several."""
    if len(paths) == 1:
        return paths[0]

    from ..record_source import Records, as_records

    if any(map(storage.is_remote, paths)) or as_records(paths, storage.absolute(out)):
        return Records(*paths)
    raise UsageError(
        f"Unrecognized arguments: {some([*paths[2:], out])}. Only datasets and TFRecords can be several sources, "
        f"and {paths[0]} is neither. Put a glob, or a path with spaces, in quotes."
    )


def _carry_out(options: dict[str, Any]) -> int:
    """Call the function that has the command's name, and print its result."""
    command = options.pop("command")
    as_json = options.pop("json", False)
    if command == "convert":
        options["source"] = _one_source(options["source"], options["out"])

    def show(result: Any) -> None:
        if as_json:
            print(json.dumps(result.to_json(), indent=1))
        elif not options.get("quiet") or options.get("dry_run"):
            print(result)

    try:
        with contextlib.redirect_stdout(sys.stderr):  # What a user's function prints is no part of the result.
            result = getattr(imgshard, command)(**options)
    except TooManyRejected as error:
        show(error.summary)
        raise
    show(result)
    return 0 if getattr(result, "ok", True) else 1
