"""Judging a source's pictures by its trial rows, before anything is written.

The steps raise the same doubts about every picture while writing. So a few doubtful pictures are rejected rows, and a
source that surely has more than --max-rejected allows is refused here, with the options that settle all its doubts.
"""

from dataclasses import dataclass, field

from ..errors import BadRow, UsageError, failure_at
from ..image import losses
from ..image.colour import Colour
from ..image.decode import open_picture
from ..image.depth import UnknownRange
from ..image.doubts import Doubt, Doubts
from ..image.large_tiff import LargeTiff
from ..manifest.manifest import Manifest
from ..options import DecodeOptions
from ..sample import Sample
from ..steps import doubts_on_opening

_MOST_VALUES = 1 << 28  # Decoding more than these for one split would keep the workers waiting.
_FEWEST_ROWS = 8


@dataclass
class PictureTrial:
    """What the pictures of the trial rows show."""

    decoding: DecodeOptions
    colour: Colour | None  # It is None where no step gives the pictures their channels.
    only_pictures: bool = False  # Whether the layout is known to hold no other arrays.
    rows: list[tuple[Sample, list[Doubt]]] = field(default_factory=list)
    full: int = 0  # The pictures that spread their values over more than 8 bits.
    crushed: int = 0  # Those that have as many bits, and use only a little of their scale.
    deep: int = 0  # All that have more than 8 bits.
    arrays: int = 0
    opened: int = 0

    @classmethod
    def of(
        cls, manifest: Manifest, decoding: DecodeOptions, colour: Colour | None, only_pictures: bool = False
    ) -> "PictureTrial":
        """Open the pictures of the trial rows."""
        trial = cls(decoding, colour, only_pictures)
        for split in manifest.splits:
            values = 0
            for number, sample in enumerate(manifest.trial_samples(split), 1):
                values += trial.add(sample)
                if number >= _FEWEST_ROWS and values > _MOST_VALUES:
                    break
        return trial

    def add(self, sample: Sample) -> int:
        """Try one row, and return the number of values in its picture. A fault of the row is for the steps to find."""
        doubts: list[Doubt] = []
        values = 0
        try:
            data = sample.content.overview() if isinstance(sample.content, LargeTiff) else sample.content
            if isinstance(data, bytes):
                doubts, values = self._open(data)
        except Doubt as doubt:
            doubts = [doubt]
        except BadRow:
            pass
        except Exception as error:
            raise failure_at(sample.filename, error)  # noqa: B904  # It may be the same error.
        self.rows.append((Sample(sample.filename, sample.split), doubts))
        return values

    def _open(self, data: bytes) -> tuple[list[Doubt], int]:
        origin = open_picture(data, self.decoding.max_pixels, frame=self.decoding.frame or 0).origin
        doubts = doubts_on_opening(origin, self.decoding)
        self.opened += 1
        self.arrays += origin.is_array
        self.deep += origin.dtype != "uint8" and not origin.is_array
        if self.colour:
            chosen = origin.for_channels(self.colour.channels)
            doubts += losses.doubts_about(origin, self.colour)
            if self.only_pictures:
                doubts += losses.doubts_about_layout(chosen)
            self.full += losses.fills_its_scale(chosen)
            self.crushed += any(map(_may_be_dark, doubts))
        return doubts, 0 if origin.pixels is None else origin.pixels.size

    @property
    def uses_full_scale(self) -> bool:
        """Whether the pictures that use only a little of their scale are just a few dark ones among many."""
        return self.full > 0 and self.crushed <= max(1, self.full // 2)

    def doubts(self, rows: dict[str, int]) -> Doubts:
        """Return the doubts that remain. The tried rows stand for these numbers of `rows` in each split."""
        remaining = Doubts(rows)
        for sample, doubts in self.rows:
            standing = [each for each in doubts if not (self.uses_full_scale and _may_be_dark(each))]
            remaining.add(sample.filename, sample.split, standing)
        return remaining

    def check(self, manifest: Manifest, most_rejected: int) -> None:
        """Raise UsageError if too many rows need an option, or an option cannot apply to any."""
        if not manifest.is_checked:
            return
        self.doubts(manifest.splits).check(most_rejected)
        states_range = self.colour is not None and isinstance(self.colour.range, tuple)
        if not states_range or self.deep or not self.opened:
            return
        if self.arrays == self.opened:
            raise UsageError(
                "--range scales pictures. The source holds arrays, which are never rescaled. Leave it out."
            )
        if len(self.rows) == manifest.rows:
            raise UsageError("--range is for pictures of more than 8 bits, and the source has none. Leave it out.")


def _may_be_dark(doubt: Doubt) -> bool:
    return isinstance(doubt, UnknownRange) and doubt.may_be_dark
