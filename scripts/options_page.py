"""Prints docs/options.md, from the declarations that the command itself is built from.

python scripts/options_page.py > docs/options.md
"""

import argparse
from collections.abc import Iterable, Iterator

from imgshard.cli.arguments import command_parser

INTRODUCTION = """\
# Options

<!-- scripts/options_page.py writes this page. Edit the declarations in transforms/options instead. -->

Each command is a function of the same name in Python, and each flag a keyword: `--label-column` is `label_column=`,
`--no-shuffle` is `shuffle=False`, and `--with` is `aligned=`. `convert` also takes [Beam's options](scaling-out.md).
"""


def table(title: str, actions: Iterable[argparse.Action]) -> Iterator[str]:
    yield f"\n## {title}\n\n| Option | Meaning |\n|---|---|"
    for action in actions:
        flags = ", ".join(action.option_strings)
        usage = f"{flags} {action.metavar}" if action.metavar else flags
        cells = f"`{usage}`", (action.help or "").replace("%%", "%").replace("<", "&lt;")
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def flags_of(actions: Iterable[argparse.Action]) -> dict[str, argparse.Action]:
    flags = {action.option_strings[-1]: action for action in actions if action.option_strings}
    return {flag: action for flag, action in flags.items() if not flag.startswith("--help")}


def lines() -> Iterator[str]:
    (commands,) = (each.choices for each in command_parser()._actions if isinstance(each.choices, dict))
    yield INTRODUCTION.rstrip()
    for group in commands.pop("convert")._action_groups:
        if flags := flags_of(group._group_actions):
            yield from table(f"convert: {group.title}", flags.values())
    tools = {name: flags_of(parser._actions) for name, parser in commands.items()}
    shared = {flag: action for flag, action in tools["inspect"].items() if all(flag in each for each in tools.values())}
    yield from table("All other commands", shared.values())
    for name, flags in tools.items():
        if own := [action for flag, action in flags.items() if flag not in shared]:
            yield from table(name, own)


if __name__ == "__main__":
    print("\n".join(lines()))
