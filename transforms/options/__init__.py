"""Every option of a conversion, declared once with its type, default, help and check.

The command's flags and the keywords of `convert` and of the stages all follow from these declarations. `--help`
imports this package, so it must not wait for numpy or Pillow.
"""

from .declaring import OptionGroup
from .images import ChannelOptions, DecodeOptions, ResizeOptions
from .preparing import PrepareOptions
from .records import RecordOptions, ShardOptions
from .running import RunOptions
from .source import SourceOptions
from .web import WebOptions

GROUPS: tuple[type[OptionGroup], ...] = (
    SourceOptions,
    WebOptions,
    DecodeOptions,
    ChannelOptions,
    PrepareOptions,
    ResizeOptions,
    RecordOptions,
    ShardOptions,
    RunOptions,
)
DECLARATIONS = {declared.name: declared for group in GROUPS for declared in group.declarations()}
