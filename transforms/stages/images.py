"""`DecodeImages`, `NormaliseChannels` and `ResizeImages`: each applies one plain function to every sample."""

import dataclasses
import functools
from typing import Any

import apache_beam as beam

from .. import steps
from ..image.colour import Colour
from ..manifest.manifest import Manifest
from ..manifest.plan import Plan
from ..options import ChannelOptions, DecodeOptions, ResizeOptions, RunOptions
from ..options.declaring import takes_options
from .mask_trial import check_masks, mask_defaults
from .samples import apply_step
from .trial import PictureTrial
from .upstream import Upstream, find_upstream, stage_that_made


class StepStage(beam.PTransform):
    """A stage that does one step for each sample.

    `manifest` is what `ReadManifest` learnt of the source. A stage that is given none finds it upstream.
    """

    def __init__(self, manifest: Manifest | None) -> None:
        super().__init__()
        self._manifest = manifest

    def step(self, manifest: Manifest | None) -> steps.AnyStep:
        """Return the plain function that the stage applies, which can be called without a pipeline."""
        raise NotImplementedError

    def step_for(self, samples: beam.PCollection) -> Any:
        """Return that function as it is for the source that `samples` come from."""
        return self.step(self._manifest or find_upstream(samples).manifest)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        return apply_step(samples, self.step_for(samples))


class DecodeImages(StepStage):
    """Opens each sample's image and turns it upright, with its targets."""

    @takes_options(DecodeOptions)
    def __init__(self, *, verify: bool = True, manifest: Manifest | None = None, **options: Any) -> None:
        """With `verify`, damage is found here, so that `sample.image` cannot fail in a later DoFn.

        Without it, a JPEG is decoded once, by the stage that needs its pixels, and is rejected there.
        """
        super().__init__(manifest)
        self.options, self.verify = DecodeOptions(**options), verify

    def step(self, manifest: Manifest | None) -> steps.Step:
        return functools.partial(steps.decode, options=self.options, verify=self.verify)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        if not self._manifest and (manifest := find_upstream(samples).manifest):  # `convert` has done this itself.
            _try_pictures(manifest, self.options, None)
            mapped = dataclasses.replace(self.options, **mask_defaults(manifest, self.options, ResizeOptions()))
            self.options = dataclasses.replace(mapped, mask_dtype=check_masks(manifest, mapped))
        return super().expand(samples)


class NormaliseChannels(StepStage):
    """Gives every image the same channels and dtype."""

    @takes_options(ChannelOptions)
    def __init__(
        self,
        channels: int | str | None = None,
        *,
        manifest: Manifest | None = None,
        plan: Plan | None = None,
        **options: Any,
    ) -> None:
        """A `plan` says what the trial found. Without one, the stage tries the source's pictures as it is applied."""
        super().__init__(manifest)
        self.options = ChannelOptions(channels=channels, **options)
        self._plan = plan
        self._colour = Colour(**vars(self.options), uses_full_scale=bool(plan and plan.uses_full_scale))

    def step(self, manifest: Manifest | None) -> steps.Step:
        return functools.partial(steps.normalise, colour=self._colour)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        if not self._plan:
            self._try_source(find_upstream(samples))
        return super().expand(samples)

    def _try_source(self, upstream: Upstream) -> None:
        """The source's pictures say nothing of those that an earlier `NormaliseChannels` has made of them."""
        manifest = self._manifest or upstream.manifest
        decoding = _decoding_in(upstream)
        is_first = not any(stage_that_made(result, NormaliseChannels) for result in upstream.rejected)
        if manifest and decoding and is_first:
            trial = _try_pictures(manifest, decoding, Colour(**vars(self.options)))
            self._colour = self._colour._replace(uses_full_scale=trial.uses_full_scale)


class ResizeImages(StepStage):
    """Scales, crops or pads each image, with its targets."""

    @takes_options(ResizeOptions)
    def __init__(self, resize: int | None = None, *, manifest: Manifest | None = None, **options: Any) -> None:
        super().__init__(manifest)
        self.options = ResizeOptions(resize=resize, **options)

    def step(self, manifest: Manifest | None) -> steps.Step:
        return functools.partial(steps.resize, options=self.options)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        upstream = find_upstream(samples)
        if (
            not self._manifest
            and upstream.manifest
            and self.options.fit == "pad"
            and (decoding := _decoding_in(upstream))
        ):
            fill = mask_defaults(upstream.manifest, decoding, self.options).get("mask_fill", self.options.mask_fill)
            self.options = dataclasses.replace(self.options, mask_fill=fill)
        return super().expand(samples)


def _decoding_in(upstream: Upstream) -> DecodeOptions | None:
    """Return the options with which an earlier stage opens the files."""
    stages = (stage_that_made(result, DecodeImages) for result in upstream.rejected)
    return next((stage.options for stage in stages if stage), None)


def _try_pictures(manifest: Manifest, decoding: DecodeOptions, colour: Colour | None) -> PictureTrial:
    """Refuse in a user's own pipeline what `convert` would with its default --max-rejected."""
    trial = PictureTrial.of(manifest, decoding, colour)
    trial.check(manifest, RunOptions().most_rejected(manifest.rows))
    return trial
