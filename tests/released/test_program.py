"""A program that was written for the first release keeps running."""

import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("program.py")


def test_a_program_written_for_the_first_release_still_runs():
    done = subprocess.run([sys.executable, PROGRAM], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("Every check passed.\n")
