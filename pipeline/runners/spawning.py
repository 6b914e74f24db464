"""Starting a worker in a new interpreter.

multiprocessing's own way would run the user's script again in each worker, unless it has a __main__ guard.
"""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from ..transforms.storage.buckets.connecting import beam_options

_START = (
    "import json, logging, sys; path, *call = json.load(sys.stdin); sys.path[:] = path; "
    "logging.disable(); from imgshard.runners.spawning import enter; logging.disable(0); enter(*call)"
)


def spawn(function: Callable[..., Any], *arguments: Any, **settings: Any) -> subprocess.Popen[str]:
    """Call `function(this process's id, *arguments)` there, with this one's module path and storage options."""
    options = (beam_options() or PipelineOptions([])).get_all_options(drop_default=True)
    call = [function.__module__, function.__name__, [os.getpid(), *arguments], options]
    message = json.dumps([sys.path, *call], default=str)
    process = subprocess.Popen([sys.executable, "-P", "-c", _START], stdin=subprocess.PIPE, text=True, **settings)
    assert process.stdin
    try:
        with process.stdin:  # Not on the command line, where any user could read a store's keys.
            process.stdin.write(message)
    except BaseException:
        process.kill()
        process.wait()
        raise
    return process


def enter(module: str, name: str, arguments: list[Any], options: dict[str, Any]) -> None:
    """Make the call that `spawn` asked for. This runs in the new interpreter."""
    FileSystems.set_options(PipelineOptions([], **options))
    getattr(importlib.import_module(module), name)(*arguments)
