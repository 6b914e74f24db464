"""What a person sees."""

import fcntl
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import termios
from pathlib import Path

import pytest

import imgshard
from imgshard import cli
from imgshard.conversion import progress

from helpers import COMMAND, checksums, convert, encoded, manifest, pixels, python, run, shards, write


def test_a_run_prints_a_summary_and_no_noise():
    source = manifest(12)
    write("in/3.png", "broken")
    done = run("convert", "--runner", "DirectRunner", source, "out", "--shards=2")
    assert (done.returncode, done.stderr) == (0, "Converting 12 rows.\n")
    for line in (
        "11 records in 2 shards",
        "not an image (1)",
        "image: path",
        "a table",
        'imgshard.load("out", split="train")',
    ):
        assert line in done.stdout
    again = run("convert", source, "out", "--shards=2")
    assert "Nothing to do" in again.stdout
    assert again.stderr == "Checking 12 rows against the finished dataset.\n"


def test_json_is_all_of_stdout_and_quiet_is_silent(capsys):
    source = str(manifest(12))
    write("in/3.png", "broken")
    assert cli.main(["convert", source, "out", "--json", "--max-rejected", "0"]) == 3
    assert json.loads(capsys.readouterr().out)["reasons"] == {"not an image": 1}
    assert cli.main(["convert", source, "out", "--quiet"]) == 0
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_with_rate_and_time_left():
    lines = manifest(1, ending="jpg", height=300, width=400).read_text().splitlines()
    source = write("in/many.csv", "\n".join([lines[0], *[lines[1]] * 3000]))
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    subprocess.run([COMMAND, "convert", source, "out", "--resize=200"], stderr=terminal, check=True)
    assert re.search(
        r"\d+/3000 \[\d\d:\d\d<\d\d:\d\d, +[\d.]+ rows/s", os.read(screen, 1 << 16).decode(errors="ignore")
    )


def test_a_log_gets_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.005)
    convert(manifest(150), quiet=False)
    log = capsys.readouterr().err
    assert re.search(r"\d+ of 150 rows \(\d+%\), [\d,]+ a second, .* left\n", log)
    assert "\r" not in log


def test_help_imports_nothing_heavy():
    code = """
import contextlib, sys
from imgshard import cli
with contextlib.suppress(SystemExit):
    cli.main(["convert", "--help"])
print({"numpy", "apache_beam", "tensorflow", "PIL"} & sys.modules.keys())
"""
    output = python(code)
    assert "--max-rejected" in output and output.endswith("set()\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--resze 3", "the option --resze. Did you mean --resize"),
        ("--shard_size 3MB", "Did you mean --shard-size"),
        ("--flink_mastr x", "Did you mean --flink_master"),
        ("--num_workers 3", "Did you mean --workers"),
        ("--dry_run", "Did you mean --dry-run"),
        ("--label kind", "Did you mean --label-column"),
        ("--runner FlinkRuner", "Did you mean FlinkRunner"),
        ("--runner DaskRunner", "Use another runner"),
        ("--layout rwa", "Did you mean raw"),
        ("--size 224x224x3", "HxW"),
        ("--resize 0", "1 or more"),
        ("--resize 3 --size 3x3", "only one"),
        ("--split train=0.5,test=0.1", "add up to 1"),
        ("--split ../up", "cannot name a split"),
        ("--max-rejected lots", "such as 20 or 5%"),
        ("--charset x", "--layout fsns"),
        ("--classes nowhere.txt", "nowhere.txt cannot be read"),
        ("extra", "Unrecognized arguments: extra"),
    ],
)
def test_a_mistake_exits_2_with_one_line(arguments, message, capsys):
    assert cli.main(["convert", str(manifest(2)), "out", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert re.search(message, err, re.IGNORECASE) and err.count("\n") == 1 and not out
    assert not Path("out").exists()


def test_a_misspelt_keyword_or_command_gets_a_suggestion(capsys):
    with pytest.raises(imgshard.UsageError, match="Did you mean resize"):
        convert(manifest(2), rezise=3)
    assert cli.main(["inspct", "out"]) == 2
    assert "Did you mean inspect" in capsys.readouterr().err


def test_a_dry_run_writes_nothing_and_foretells_the_real_one(capsys):
    source = manifest(200)
    for i in range(0, 200, 4):
        write(f"in/{i}.png", "broken")
    before = checksums(".")
    assert cli.main(["convert", str(source), "out", "--dry-run"]) == 0
    assert checksums(".") == before and not Path("out").exists()
    shown = capsys.readouterr().out
    for line in ("image: path, label: label", "3: cat, dog, owl", "train (200)", "not an image", "Time"):
        assert line in shown
    forecast, real = convert(source, dry_run=True), convert(source, max_rejected=50)
    assert forecast.rejected == pytest.approx(50, abs=20)
    assert forecast.bytes == pytest.approx(real.bytes, rel=0.2)


def in_shell(words):
    return subprocess.run(["sh", "-c", f'"$0" {words}', COMMAND], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(("redirection", "cause"), [(">&-", "Bad file descriptor"), (">/dev/full", "No space left")])
@pytest.mark.parametrize("command", ["--help", "inspect out"])
def test_a_stdout_that_takes_nothing_is_an_error_of_one_line(command, redirection, cause):
    convert(manifest(2))
    done = in_shell(f"{command} {redirection}")
    assert done.returncode == 1
    assert re.fullmatch(f"imgshard: .*stdout.*{cause}.*\n", done.stderr)


@pytest.mark.parametrize("redirection", ["<&- 2>&-", "2>/dev/full"])
def test_a_stderr_that_takes_nothing_changes_no_result(redirection):
    done = in_shell(f"convert {manifest(4)} out --json --shards 2 --workers 2 {redirection}")
    assert done.returncode == 0
    assert json.loads(done.stdout)["written"] == 4
    assert in_shell(f"inspct out {redirection}").returncode == 2


def test_a_reader_that_has_left_ends_the_command_silently():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([COMMAND, "--help"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.fixture
def nest():
    """Makes folders in one another below `deep`. Python's own functions recurse, and cannot make or delete them."""

    def make(name, depth):
        path = "/".join(["deep", *[name] * depth])
        subprocess.run(["mkdir", "-p", path], check=True)
        return path

    top = Path("deep").resolve()
    yield make
    subprocess.run(["rm", "-rf", top], check=True)


def test_folders_may_nest_1100_deep(nest):
    bottom = nest("a", 1100)
    Path(bottom, "0.png").write_bytes(encoded(pixels()))
    assert convert("deep").written == 1
    assert convert("deep/**/*.png", "globbed").written == 1
    shutil.copy(shards()[0], bottom)
    for command in ("inspect", "verify", "preview"):
        assert cli.main([command, "deep"]) == 0
    assert cli.main(["extract", "deep", "files"]) == 0


@pytest.mark.parametrize("words", [["convert", "deep", "out"], ["inspect", "deep"]])
def test_folders_that_nest_beyond_the_longest_path_are_refused(nest, words, capsys):
    nest("long-name", 1100)
    assert cli.main(words) == 2
    assert re.fullmatch(r"imgshard: The folders in .*deep/long-name nest \d+ deep.*\n", capsys.readouterr().err)
