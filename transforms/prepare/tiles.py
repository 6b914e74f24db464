"""Cutting a picture into tiles, with its targets."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import steps
from ..errors import DeclarationError
from ..format.objects import PictureObjects, box_areas
from ..format.tally import Repair
from ..image.colour import Colour
from ..image.decode import open_picture
from ..image.depth import Span, UnknownRange, white_of
from ..image.geometry import AT_THE_CORNER, Geometry, Size
from ..image.large_tiff import LargeTiff
from ..image.origin import check_size
from ..image.picture import Picture
from ..image.way_back import from_row
from ..options import DecodeOptions, PrepareOptions, ResizeOptions
from ..sample import Sample
from ..targets import KINDS
from ..targets.aligned import Aligned, scale_of
from ..targets.mask import Mask
from ..targets.mask_trial import fill_advice
from ..targets.objects import Objects

TILE_Y, TILE_X = "tile_y", "tile_x"

_MOST_TILES = 100_000  # Of one picture. So many of 512 pixels cover 160,000 x 160,000.
_BARELY_IN_A_TILE = "box left out of a tile that holds too little of it"


def tile_starts(length: int, tile: int, overlap: int) -> list[int]:
    """List where the tiles along one side start. The last is moved back to end at the edge."""
    last = max(0, length - tile)
    return [*range(0, last, tile - overlap), last]


def size_of(sample: Sample) -> Size:
    """Return the size of a sample's picture, which is not decoded for that."""
    return sample.content.size if isinstance(sample.content, LargeTiff) else sample.picture.geometry.canvas


@dataclass(frozen=True)
class Tiler:
    """It opens a large TIFF itself, which the earlier steps have passed over, and so has their options too."""

    options: PrepareOptions
    decoding: DecodeOptions
    colour: Colour
    resizing: ResizeOptions

    def tiles_of(self, sample: Sample) -> Iterator[Sample]:
        """Yield the tiles row by row. The picture is decoded once. Raises BadRow."""
        frame, tile, overlap = size_of(sample), Size(*self.options.tile), self.options.overlap or 0
        window = Size(*map(min, frame, tile))
        tops, lefts = (tile_starts(length, side, overlap) for length, side in zip(frame, tile, strict=True))
        if len(tops) * len(lefts) > _MOST_TILES:
            count = f"{len(tops) * len(lefts):,} tiles, and the limit is {_MOST_TILES:,}"
            raise DeclarationError(f"It would give {count}. Raise --tile, which is in pixels, or lower --overlap.")
        objects = sample.targets.get(Objects.name)
        sample = sample.replace(objects=None)
        if isinstance(sample.content, LargeTiff):
            objects = objects and Objects.decode(objects, Geometry.turning(frame), self.decoding)
            bands = self._large_bands(sample, sample.content, tops, window.height)
        else:
            bands = (sample.crop(top, 0, window.height, frame.width) for top in tops)

        for top, band in zip(tops, bands, strict=True):
            for left in lefts:
                cut = band if band.rejection else band.crop(0, left, *window)
                if cut.rejection:
                    yield cut
                    return
                if objects is not None:
                    cut = cut.replace(objects=_seen_in(objects, (top, left), window, self.options.min_visible))
                    objects = dataclasses.replace(objects, repairs=())  # The first tile has told of those.
                yield self._padded(cut, window, tile).replace(columns={**cut.columns, TILE_Y: top, TILE_X: left})

    def _padded(self, sample: Sample, window: Size, tile: Size) -> Sample:
        if window == tile:
            return sample
        if sample.mask is not None and self.resizing.mask_fill is None:
            raise DeclarationError(f"It is smaller than a tile, and has a mask. {fill_advice(sample.mask.dtype.name)}")
        return steps.moved(sample, Geometry(window, 1, window, window, tile, AT_THE_CORNER), self.resizing)

    def _large_bands(self, sample: Sample, file: LargeTiff, tops: list[int], height: int) -> Iterator[Sample]:
        """Yield the sample for the rows of each line of tiles. Doubts are judged once, as a band may well be blank."""
        max_pixels, frame = self.decoding.max_pixels, file.size
        if max_pixels != steps.DEFAULT_MAX_PIXELS:
            check_size(*frame, max_pixels)
        whites = {_guessed_white(open_picture(file.overview(), max_pixels).normalised(self.colour))}
        partners = {name: self._in_bands(name, value, frame, tops, height) for name, value in sample.targets.items()}
        for top, data in zip(tops, file.bands(tops, height, max_pixels), strict=True):
            origin = open_picture(data, max_pixels).origin.for_channels(self.colour.channels)
            origin.lossy = file.is_lossy
            turning = Geometry.turning(Size(height, frame.width))
            picture = Picture(origin, turning, self.colour, max_pixels=max_pixels, way_back=from_row(top, frame))
            whites.add(_guessed_white(picture))
            if whites >= {1, 255}:  # Its bands would be scaled differently.
                raise UnknownRange(Span(0, 255), origin.dtype, is_outside=True)
            yield sample.with_content(picture, {name: next(bands) for name, bands in partners.items()})

    def _in_bands(self, name: str, value: Any, frame: Size, tops: list[int], height: int) -> Iterator[Any]:
        """Yield a target for each band. One that is no large TIFF itself is decoded whole."""
        if name == Aligned.name and len(value) > 1:
            apart = [self._in_bands(name, {key: file}, frame, tops, height) for key, file in value.items()]
            yield from ({key: each for one in band for key, each in one.items()} for band in zip(*apart, strict=True))
            return
        file = next(iter(value.values())).data if name == Aligned.name else value
        band = Size(height, frame.width)
        if not isinstance(file, LargeTiff):
            whole = self._decoded(name, value, frame)
            yield from (KINDS[name].follow(whole, Geometry.cutting(frame, (top, 0), band, band)) for top in tops)
            return
        if name == Mask.name:
            Mask.check_size(file.size, frame)
        scale = scale_of(next(iter(value)) if name == Aligned.name else name, file.size, frame)
        for data in file.bands([scale * top for top in tops], scale * height, self.decoding.max_pixels):
            part = {key: each._replace(data=data) for key, each in value.items()} if name == Aligned.name else data
            yield self._decoded(name, part, band)

    def _decoded(self, name: str, value: Any, frame: Size) -> Any:
        decoded = KINDS[name].decode(value, Geometry.turning(frame), self.decoding)
        return Aligned.normalise(decoded, self.colour) if name == Aligned.name else decoded


def _guessed_white(picture: Picture) -> int | None:
    """Return the value that floats are taken to have for white, where that follows from the values themselves."""
    origin = picture.origin
    if "float" not in origin.dtype or "float" in picture.dtype or (picture.colour and picture.colour.range):
        return None
    pixels, _ = origin.load()
    return white_of(pixels) if pixels.any() else None


def _seen_in(objects: PictureObjects, corner: tuple[int, int], window: Size, least_share: float) -> PictureObjects:
    """Return the objects of one tile. That the others lie outside it is not worth a word."""
    inside = np.clip(objects.boxes.reshape(-1, 2, 2), corner, np.add(corner, window)).reshape(-1, 4)
    shares = box_areas(inside) / box_areas(objects.boxes)
    is_seen = (shares > 0) & (shares >= least_share)
    barely = (Repair(_BARELY_IN_A_TILE),) * int(np.count_nonzero((shares > 0) & ~is_seen))
    seen = dataclasses.replace(objects.only(np.flatnonzero(is_seen)), repairs=objects.repairs + barely)
    return seen.follow(Geometry.cutting(objects.frame, corner, window, window))
