"""The stage of `convert` that applies --min-size, --tile and --transform."""

from ..image.colour import Colour
from ..manifest.manifest import Manifest
from ..manifest.plan import Plan
from ..options import DecodeOptions
from ..options.settings import Settings
from ..prepare.fan_out import Prepare
from ..prepare.tiles import Tiler
from ..prepare.transform import Transform
from ..targets.label import Label
from ..targets.objects import Objects
from .images import StepStage


class PrepareSamples(StepStage):
    """Makes any number of samples of each row. A user's own pipeline has its own DoFns for that."""

    def __init__(self, manifest: Manifest, settings: Settings, decoding: DecodeOptions, plan: Plan | None) -> None:
        super().__init__(manifest)
        self._settings, self._decoding = settings, decoding
        self._colour = Colour(**vars(settings.channels), uses_full_scale=bool(plan and plan.uses_full_scale))

    def step(self, manifest: Manifest | None) -> Prepare:
        assert manifest
        options, objects = self._settings.preparing, manifest.targets.get(Objects.name)
        tiler = Tiler(options, self._decoding, self._colour, self._settings.resizing) if options.tile else None
        id_stride = objects.id_stride if isinstance(objects, Objects) else 0
        return Prepare(options.min_size, tiler, self._transform(manifest) if options.transform else None, id_stride)

    def _transform(self, manifest: Manifest) -> Transform:
        options, seed = self._settings.preparing, self._settings.sharding.seed
        if options.transform_gives is None:
            return Transform(options.transform, seed)
        label, classes = manifest.targets.get(Label.name), None
        if isinstance(label, Label) and not self._settings.source.classes:  # A class beyond those rejects its row.
            classes = frozenset(label.classes or ())
        return Transform(options.transform, seed, manifest.columns, classes)
