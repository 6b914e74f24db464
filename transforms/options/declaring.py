"""How an option is declared, and how its check, its flag and its keyword follow from the declaration."""

import dataclasses
import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from ..checks import parse_choice, parse_int

Check = Callable[[str, Any], Any]  # It takes an option's name and value, and returns the parsed value.
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declaration:
    """All that is known of one option."""

    name: str
    type: Any
    default: Any
    value_name: str | None  # What --help calls the value. A switch takes none.
    help: str | None  # An option without help is a keyword in Python, and no flag.
    check: Check | None
    repeats: bool  # Whether its flag may be given several times. The check then gets a list.
    is_internal: bool = False  # Whether only imgshard itself sets it.

    @property
    def full_help(self) -> str:
        """The help, followed by the default where that is a value that a user could type."""
        if self.default in (None, ()) or not self.value_name:
            return self.help or ""
        return f"{self.help} (default: {self.default})"


def option(
    default: Any, value_name: str | None, help: str | None, check: Check | None = None, *, repeats: bool = False
) -> Any:
    """Declare a field of an `OptionGroup`. The default is written as a user would, and is checked like any value."""
    declared = {"value_name": value_name, "help": help, "check": check, "repeats": repeats}
    return dataclasses.field(default=default, metadata=declared)


def internal_option() -> Any:
    """Declare a value that a dataset lists among its options, and that no user gives."""
    return dataclasses.field(default=None, metadata={**option(None, None, None).metadata, "is_internal": True})


def switch(default: bool, help: str) -> Any:
    """Declare an option that is on or off. If it is on by default, its flag is --no-NAME."""
    return option(default, None, help)


def one_of(*allowed: Any) -> Check:
    """Make the check of an option that has a few choices."""
    return functools.partial(parse_choice, allowed=allowed)


def whole_number(least: int, most: int | None = None) -> Check:
    """Make the check of an option that is a whole number."""
    return functools.partial(parse_int, least=least, most=most)


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Options that belong together. Every value is checked and parsed when the group is built."""

    title: ClassVar[str]  # The heading in --help.

    def __post_init__(self) -> None:
        for declared in self.declarations():
            value = getattr(self, declared.name)
            if value is None:
                value = declared.default
            if value is not None and declared.check:
                value = declared.check(declared.name, value)
            self.store(declared.name, value)
        self.check_together()

    def check_together(self) -> None:
        """Refuse options that conflict, and fill in those that follow from others."""

    def store(self, name: str, value: Any) -> None:
        """Set a value while the frozen group is being built."""
        vars(self)[name] = value

    @classmethod
    def declarations(cls) -> list[Declaration]:
        """List the group's options in the order of their declaration."""
        fields = dataclasses.fields(cls)
        return [Declaration(field.name, field.type, field.default, **field.metadata) for field in fields]

    @classmethod
    def picked_from(cls, keywords: Mapping[str, Any]) -> Self:
        """Build the group from those of `keywords` that are its own."""
        own = {declared.name for declared in cls.declarations()}
        return cls(**{name: value for name, value in keywords.items() if name in own})


def takes_options(*groups: type[OptionGroup], and_others: bool = False) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and docstring, for `help` and for completion."""

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, others = signature.parameters.values()
        declared = {each.name: each for group in groups for each in group.declarations()}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=each.type)
            for name, each in declared.items()
            if name not in signature.parameters and not each.is_internal
        ]
        parameters = [*named, *keywords, others] if and_others else [*named, *keywords]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]

        lines = "\n".join(_docstring_line(each) for each in declared.values() if each.help)
        function.__doc__ = f"{inspect.getdoc(function) or ''}\n\nOptions:\n{textwrap.indent(lines, '    ')}".strip()
        return function

    return spell_out


def _docstring_line(declared: Declaration) -> str:
    if declared.default is True:  # Its help speaks of switching it off.
        return f"{declared.name}=False: {declared.help}"
    return f"{declared.name}: {declared.full_help}"
