"""Showing results in Jupyter and IPython, with no script, no widget and nothing from the network.

Users' text goes inside `<pre>`, escaped. There a notebook reads it neither as markup nor as a formula.
"""

import html
import sys
from pathlib import Path
from typing import Any

_TEXT_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere"
_FRAME_STYLE = "width:100%;height:40rem;border:1px solid #8884;background:Canvas;resize:vertical"


def _shell() -> Any:
    """Return the IPython shell that runs this process, or None. IPython is slow to import, so this never does."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def in_notebook() -> bool:
    """Whether this process is a notebook's kernel. IPython in a terminal is not."""
    return getattr(_shell(), "kernel", None) is not None


def cell_name(filename: str) -> str | None:
    """Return a name such as `Cell In[3]` if IPython compiled a cell under `filename`."""
    compiler = getattr(_shell(), "compile", None)
    if not hasattr(compiler, "format_code_name"):
        return None
    return " ".join(compiler.format_code_name(filename) or ()) or None  # type: ignore[union-attr]


class ShownInline:
    """A result that IPython shows as the command prints it, and not by its `repr`."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return {"text/plain": str(self)}

    def _repr_html_(self) -> str:
        return text_html(str(self))


def text_html(text: str) -> str:
    """Return HTML that shows `text` as it is, with its first line as a title."""
    title, newline, rest = html.escape(text).partition("\n")
    return f'<pre style="{_TEXT_STYLE}"><b>{title}</b>{newline}{rest}</pre>'


def page_html(caption: str, path: str, size: int) -> str:
    """Return HTML that shows the page at `path` in a frame, which keeps its style from the notebook's.

    The page itself is embedded, since a browser cannot reach the kernel's files. If the file is gone or no longer has
    `size` bytes, only the caption is shown.
    """
    try:
        page = Path(path).read_bytes()
    except OSError:
        return text_html(caption)
    if len(page) != size:
        return text_html(caption)
    source = html.escape(page.decode(errors="replace"))
    return f'{text_html(caption)}<iframe sandbox title="Preview" style="{_FRAME_STYLE}" srcdoc="{source}"></iframe>'


class ProgressBar:
    """A bar below the running cell, which is redrawn in place. Any thread may redraw it."""

    def __init__(self, total: int, done: int, caption: str) -> None:
        from IPython.display import display

        self._total = total
        self._display = display(self._picture(done, caption), raw=True, display_id=True)

    def show(self, done: int, caption: str) -> None:
        """Redraw the bar."""
        self._display.update(self._picture(done, caption), raw=True)

    def remove(self) -> None:
        """Take the bar out of the cell's output."""
        self._display.update({"text/plain": "", "text/html": ""}, raw=True)

    def _picture(self, done: int, caption: str) -> dict[str, str]:
        bar = f'<progress value="{done}" max="{self._total}" style="width:20rem;max-width:50%"></progress>'
        return {"text/plain": caption, "text/html": f"{bar} {html.escape(caption)}"}
