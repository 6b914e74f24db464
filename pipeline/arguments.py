"""The command line's grammar and help. Values stay text: the options check themselves, for Python callers too."""

import argparse
from typing import Any, NoReturn

from . import __version__
from .transforms.checks import suggestion
from .transforms.errors import UsageError
from .transforms.record import LAYOUT_NAMES

# For each group: a flag, its value's name or None for a switch, and its help.
_CONVERT: dict[str, list[tuple[str, str | None, str]]] = {
    "source": [
        ("--image-column", "NAME", "default: path, filepath, imagepath, filename, file, image, img, imageid or id"),
        ("--label-column", "NAME", "default: label, labels, class, classname, category or target; or say none"),
        ("--text-column", "NAME", "default: text"),
        ("--mask-column", "NAME", "default: mask"),
        ("--split-column", "NAME", "default: split"),
        ("--root", "DIR", "what relative paths start from (default: the manifest's folder)"),
        ("--encoding", "NAME", "of text files that are not Unicode, such as gbk"),
        ("--label-type", "TYPE", "auto (default), name, int or float"),
        ("--label-separator", "TEXT", "what parts several labels in one cell"),
        ("--classes", "FILE", "a name or id:name on each line (default: the names, sorted)"),
        ("--label-offset", "N", "the first name's id; lower ids are named background"),
        ("--split", "SHARES", "such as train=0.8,validation=0.2, from a hash of each filename"),
    ],
    "images": [
        ("--resize", "N", "scale the shorter side to N"),
        ("--size", "HxW", "a fixed size"),
        ("--fit", "HOW", "into --size: stretch (default), pad or crop"),
        ("--align", "WHERE", "of a padded picture: centre (default), or left (default for fsns)"),
        ("--channels", "N", "1, 3, 4 or keep (default: 3, and keep for arrays)"),
        ("--dtype", "TYPE", "uint8, uint16, float32 or keep (default: uint8, and keep for arrays)"),
        ("--mask-dtype", "TYPE", "uint8, uint16, int32 or int64 (default: the widest in a sample)"),
        ("--background", "COLOUR", "under transparency and padding (default: white)"),
        ("--exif", "WHAT", "orientation: apply (default) or ignore"),
        ("--to-srgb", None, "apply ICC profiles"),
    ],
    "records": [
        ("--layout", "NAME", f"{', '.join(LAYOUT_NAMES)} (default: encoded)"),
        ("--format", "NAME", "keep (default), jpeg or png; for fsns, png (default) or raw"),
        ("--quality", "N", "of the JPEGs that are written (default: 95)"),
        ("--charset", "FILE", "for fsns: id<TAB>character lines (default: built from the texts)"),
        ("--max-length", "N", "for fsns: the longest text (default: 37)"),
        ("--null-id", "N", "for fsns: the padding id (default: the <nul> line, or the highest id plus one)"),
    ],
    "shards": [
        ("--shards", "N", "at most N for each split"),
        ("--shard-size", "SIZE", "a target (default: 128MB)"),
        ("--seed", "N", "of the shuffle (default: 0)"),
        ("--no-shuffle", None, "keep the source's order"),
        ("--compression", "NAME", "none (default) or gzip"),
    ],
    "limits": [
        ("--max-rejected", "N|P%", "above it the exit code is 3 (default: 1%%)"),
        ("--max-pixels", "N", "of one image (default: 300M)"),
        ("--max-file-bytes", "SIZE", "of one image (default: 1GB)"),
        ("--max-row-bytes", "SIZE", "of one manifest row (default: 16MB)"),
    ],
    "running": [
        ("--workers", "N", "local processes (default: every usable core)"),
        ("--shared-filesystem", None, "a cluster's workers see local paths as this machine does"),
        ("--overwrite", None, "replace the dataset in OUT, once the new one is whole"),
        ("--dry-run", None, "write nothing, and show what would happen"),
        ("--json", None, "print the summary as JSON"),
        ("--quiet", None, "print only warnings and errors"),
    ],
}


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


def command_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="imgshard", description="Turn images and labels into sharded TFRecords, and look inside any.")
    parser.add_argument("--version", action="version", version=f"imgshard {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    convert = commands.add_parser(
        "convert",
        help="convert a manifest or a folder of images",
        usage="imgshard convert SOURCE OUT [options] [any Beam pipeline option]",
        epilog="Exit codes: 1 the job failed, 2 a wrong call or an unusable source, 3 too many rows rejected.",
    )
    convert.add_argument(
        "source", metavar="SOURCE", help="a manifest, a folder, or a quoted glob of either kind of file"
    )
    convert.add_argument("out", metavar="OUT", help="the dataset's folder: local, gs:// or s3://")
    for title, options in _CONVERT.items():
        group = convert.add_argument_group(title)
        for flag, value, help in options:
            if value:
                group.add_argument(flag, metavar=value, help=help)
            else:
                group.add_argument(flag, action="store_true", help=help)

    def tool(name: str, help: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=help, description=f"{help[0].upper()}{help[1:]}.")
        command.add_argument("path", metavar="PATH", nargs="+", help="a dataset, or TFRecord files: a folder or a glob")
        command.add_argument("--shape", metavar="HxWxC", help="of raw pixels whose records do not state it")
        command.add_argument("--dtype", metavar="TYPE", help="of raw pixels that are not uint8")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        return command

    tool("inspect", "show the layout, splits, features and classes of TFRecords")
    verify = tool("verify", "check every record, and look for duplicates")
    verify.add_argument("--strict", action="store_true", help="fail on duplicates and leaks too")
    preview = tool("preview", "write a page of samples and charts")
    preview.add_argument("-o", "--output", metavar="FILE", help="default: report.html")
    extract = tool("extract", "write the images back as files, with a manifest")
    extract.add_argument("folder", metavar="DIR", help="a new or empty folder")
    parser.words = [*commands.choices, "--shape", "--dtype", "--json", "--strict", "--output"]
    return parser
