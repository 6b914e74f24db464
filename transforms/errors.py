"""What can go wrong: with a call, with a job, or with one row."""

from typing import Any

from .messages import without_secrets

# This is given back when memory runs out, so that there is room to say so. It is never touched.
_SPARE_MEMORY = [bytes(1 << 22)]


class ImgshardError(Exception):
    """An error whose message is meant for the user, without a traceback. It holds no secret of an address."""

    exit_code = 1

    def __init__(self, message: str = "", **details: Any) -> None:
        super().__init__(without_secrets(message), **details)


class ConversionError(ImgshardError):
    """The job failed, or no row converted."""


class TransformError(ConversionError):
    """A user's function has failed. Its message has several lines, and is found by its end in a worker's report."""

    END = "Mend it, and run again. If any work was done with it as it was, add --overwrite."

    @classmethod
    def of(cls, what: str, trace: str = "") -> "TransformError":
        """Make the error from a sentence, and the function's traceback if there is one."""
        return cls(f"{what}.\n{trace}{cls.END}")


class UsageError(ImgshardError, ValueError):
    """A wrong call or an unusable source, found before any shard is written."""

    exit_code = 2


class DeclarationError(UsageError, TypeError):
    """A user's DoFn gave a sample something that the stage after it was not told to expect."""


class DatasetError(UsageError):
    """A dataset that is unfinished or damaged."""

    exit_code = 1


class TooManyRejected(ImgshardError):
    """The dataset is written and usable, but more rows were rejected than allowed."""

    exit_code = 3

    def __init__(self, message: str, summary: Any = None) -> None:
        super().__init__(message)
        self.summary = summary


def failure_at(filename: str, error: Exception) -> ImgshardError:
    """Return the error that ends the job when work on a file raised `error`, which is no fault of that row."""
    if isinstance(error, DeclarationError) and not str(error).startswith(f"{filename} "):
        error.args = (without_secrets(f"{filename}: {error}"),)
    if isinstance(error, ImgshardError):
        return error
    if isinstance(error, MemoryError):
        _SPARE_MEMORY.clear()
        return ConversionError(
            f"Memory ran out on {filename}. Allow more, or lower --workers, and run the same command to resume. "
            "A lower --max-pixels leaves such pictures out."
        )
    return ConversionError(
        f"Cannot convert {filename} ({type(error).__name__}: {str(error).rstrip('.')}). "
        "Run the same command to resume. If it fails there again, remove that row."
    )


class BadRow(Exception):
    """A fault of one row. It goes to rejected.csv, and the job goes on.

    `reason` is a short phrase to count rows by; `detail` says what was found and what to do about it.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def of(self, role: str) -> "BadRow":
        """Return the same fault for a file of the row other than its image, such as its mask."""
        return BadRow(f"{self.reason} as {role}", self.detail)

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason
