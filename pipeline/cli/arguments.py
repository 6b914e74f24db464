"""The command line's grammar and help. Values stay text: the options check themselves, for Python callers too."""

import argparse
from typing import Any, NoReturn

from .. import __version__
from ..transforms.checks import flag, suggestion
from ..transforms.errors import UsageError
from ..transforms.options import DECLARATIONS, GROUPS, RunOptions
from ..transforms.options.declaring import Declaration

_EXAMPLES = """\
Convert images and their labels into sharded TFRecords.

examples:
  imgshard convert photos out --resize 256 --split train=0.8,validation=0.2
  imgshard convert train.csv out --root images --label-column breed
  imgshard convert images out --masks masks --size 512x512 --fit pad
  imgshard convert annotations/instances_val2017.json out --resize 512
"""
_EXIT_CODES = "exit codes: 1 failed, 2 a wrong call or source, 3 too many rejected rows"
_COMMON = (
    *("root", "label_column", "masks", "split", "resize", "size", "fit", "layout"),
    *("max_rejected", "dry_run", "sync", "overwrite"),
)
_COMMON_TITLE = "common options"


class _CommonHelp(argparse._HelpAction):
    """It prints the help without the options that few people need."""

    def __call__(self, parser: argparse.ArgumentParser, *arguments: Any) -> None:
        others = {group.title for group in GROUPS}
        parser._action_groups = [section for section in parser._action_groups if section.title not in others]
        super().__call__(parser, *arguments)


class _Parser(argparse.ArgumentParser):
    words: list[str] = []  # noqa: RUF012  All commands and flags, for suggestions.

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        hint = ""
        if "invalid choice" in message:
            hint = suggestion(message.split("'")[1], self.words)
        elif message.startswith("unrecognized"):
            hint = suggestion(message.split()[2], self.words)
        raise UsageError(f"{message[0].upper()}{message[1:]}.{hint or f' See {self.prog} --help.'}")


def option_flag(declared: Declaration) -> str:
    """Return the flag of one of `convert`'s options. A switch that is on by default can only be switched off."""
    return flag(f"no_{declared.name}" if declared.default is True else declared.name)


def _add_options(convert: argparse.ArgumentParser) -> None:
    """Add a flag for each option that is declared with a help. Those that most people need come first."""
    titles = dict.fromkeys(_COMMON, _COMMON_TITLE)
    for group in GROUPS:
        for declared in group.declarations():
            titles.setdefault(declared.name, group.title)
    sections = {title: convert.add_argument_group(title) for title in dict.fromkeys(titles.values())}
    for name, title in titles.items():
        if DECLARATIONS[name].help:
            _add_option(sections[title], DECLARATIONS[name])
    sections[RunOptions.title].add_argument("--json", action="store_true", help="print the summary as JSON")
    sections[_COMMON_TITLE].add_argument("-h", "--help", action=_CommonHelp, help="show the common options")
    sections[_COMMON_TITLE].add_argument("--help-all", action="help", help="show all options")


def _add_option(section: argparse._ArgumentGroup, declared: Declaration) -> None:
    help = declared.full_help.replace("%", "%%")
    if declared.value_name:
        action = "append" if declared.repeats else "store"
        section.add_argument(
            option_flag(declared), dest=declared.name, action=action, metavar=declared.value_name, help=help
        )
    else:
        switched = not declared.default
        section.add_argument(option_flag(declared), dest=declared.name, action="store_const", const=switched, help=help)
        if declared.default is None:  # Its default lies between on and off.
            off = flag(f"no_{declared.name}")
            section.add_argument(off, dest=declared.name, action="store_const", const=False, help="never do that")


def command_parser() -> argparse.ArgumentParser:
    """Build the parser of the whole command line, but for Beam's own options."""
    parser = _Parser(prog="imgshard", description="Turn images and labels into sharded TFRecords, and look inside any.")
    parser.add_argument("--version", action="version", version=f"imgshard {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    convert = commands.add_parser(
        "convert",
        help="convert a manifest, a folder of images, or TFRecords",
        usage="imgshard convert SOURCE [SOURCE ...] OUT [options] [Beam's options]",
        description=_EXAMPLES,
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    convert.add_argument(
        "source",
        metavar="SOURCE",
        nargs="+",
        help="a folder, a table of paths or web addresses, annotations, an archive, a quoted glob, or TFRecords",
    )
    convert.add_argument("out", metavar="OUT", help="the dataset's folder: local, gs:// or s3://")
    _add_options(convert)

    def tool(name: str, help: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=help, description=f"{help[0].upper()}{help[1:]}.")
        command.add_argument("path", metavar="PATH", nargs="+", help="a dataset, or TFRecord files: a folder or a glob")
        command.add_argument("--shape", metavar="HxWxC", help="the shape of raw pixels whose records do not state it")
        command.add_argument(
            "--stored-dtype", "--dtype", metavar="TYPE", help="the type of such pixels, if it is not uint8"
        )
        command.add_argument("--label-key", metavar="KEY", help="where another tool's records have the label")
        command.add_argument("--image-key", metavar="KEY", help="where they have the image, or its bands: B4,B3,B2")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        return command

    inspect = tool("inspect", "show the layout, splits, features and classes of TFRecords")
    inspect.add_argument("--pixels", action="store_true", help="give each channel's mean and standard deviation")
    verify = tool("verify", "check every record, and look for duplicates")
    verify.add_argument("--strict", action="store_true", help="fail on warnings too, such as duplicates")
    verify.add_argument("--allow-leaks", action="store_true", help="pass though splits share an image or a group")
    verify.add_argument("--group-by", metavar="COLUMN", help="fail on its values that are in more than one split")
    verify.add_argument("--similar", action="store_true", help="warn of near copies, such as resized ones")
    verify.add_argument("--list", metavar="FILE", help="write the filenames to drop so that no copy or leak remains")
    verify.add_argument("--overwrite", action="store_true", help="replace that FILE even if it has other lines")
    preview = tool("preview", "write a page of samples and charts")
    preview.add_argument("-o", "--output", metavar="FILE", help="default: report.html")
    preview.add_argument("--similar", action="store_true", help="show near copies side by side")
    preview.add_argument("--overwrite", action="store_true", help="replace FILE even if it is no preview")
    extract = tool("extract", "write the images back as files, with a manifest or COCO JSON")
    extract.add_argument("folder", metavar="DIR", help="a new or empty folder")
    export = tool("export", "write a dataset as Parquet, WebDataset or ArrayRecord")
    export.add_argument("folder", metavar="DIR", help="local, gs:// or s3://; an earlier export there is updated")
    export.add_argument("--to", metavar="FORMAT", required=True, help="parquet, webdataset or arrayrecord")
    export.add_argument("--quiet", action="store_true", help="show no progress and no summary")
    tools = (inspect, verify, preview, extract, export)
    parser.words = [*commands.choices, *(name for each in tools for name in each._option_string_actions)]
    return parser
