"""A run as a GIF or an MP4. Its scenes wait in a temporary file until it ends, so that one scale serves them all."""

import contextlib
import copy
import dataclasses
import logging
import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from tickfence.errors import CapacityError, ConfigError
from ..core.engine import Engine
from ..support.signals import uninterrupted
from .legends import legends_of, rounded
from .looks import GROUND
from .picture import still_of
from .scene import Scene, mutes_ground, total_colours

try:
    import imageio_ffmpeg
    from matplotlib.colors import to_rgba_array
    from PIL import Image

    from .figure import Frame, Sheet, frame_of, legend_lines, styled
    from .figure_scene import limits_of
except ImportError:
    raise ConfigError("A film needs the extra 'plot'. Install it with `pip install 'tickfence[plot]'`.") from None

logger = logging.getLogger("tickfence")

FRAMES_A_SECOND = 20
_MAGIC = {".gif": (0, b"GIF8"), ".mp4": (4, b"ftyp")}
_CODECS: dict[str, dict[str, Any]] = {
    ".gif": {"codec": "gif", "pix_fmt_in": "pal8", "pix_fmt_out": "pal8", "quality": None},
    ".mp4": {"codec": "libx264", "pix_fmt_in": "rgb24", "quality": 6, "output_params": ["-preset", "superfast"]},
}


def _checked(given: Any) -> Path:
    path = Path(os.path.expanduser(given)) if isinstance(given, str | os.PathLike) else Path()
    if path.suffix.lower() not in _MAGIC:
        raise ConfigError(
            f"A film is a GIF or an MP4, so its path must end in .gif or .mp4. It was given {str(given)!r}."
        )
    at, magic = _MAGIC[path.suffix.lower()]
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(8)
    if path.exists() and not (path.is_file() and (not head or head[at:].startswith(magic))):
        raise ConfigError(f"{path} is there already, and is no such film. Choose another path, or delete it.")
    return path.resolve()


def _spanning(one: Any, other: Any) -> Any:
    """Of two pairs of a low and a high end, the pair that holds both."""
    return np.stack([np.fmin(one[0], other[0]), np.fmax(one[1], other[1])])


class Film:
    """It takes a first frame at once. However its block ends, it then takes a last, and writes them all."""

    def __init__(self, engine: Engine, path: Any, color: Any) -> None:
        self._engine, self._color, self._written = engine, color, 0
        self._ticks, self._colours = list[int](), dict[str, None]()  # of its frames, and of all their legends
        self._spans: dict[tuple[str, ...], Any] = {}  # of the limits, each scale and each histogram
        try:
            self._path, self._suffix = _checked(path), Path(path).suffix.lower()
            self._spool = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
        except OSError as error:
            raise ConfigError(f"The film cannot be written to {path}: {error.strerror}.") from None

    def __enter__(self) -> Self:
        try:
            self.take()
        except BaseException:
            self._spool.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._spool, contextlib.ExitStack() as ending:
            ending.enter_context(styled())
            ending.callback(self._write)
            if self._ticks[-1] != self._engine.shared.tick:
                self.take()

    def _note(self, span: Any, *key: str) -> None:
        self._spans[key] = _spanning(span, self._spans.get(key, span))

    def take(self) -> None:
        with uninterrupted():
            frame = frame_of(self._engine, scene := still_of(self._engine, self._color))
            self._note(limits_of(scene, self._engine.registry.grid.origin).T, "limits")
            for name, values in frame.histograms.items():
                self._note((np.fmin.reduce(values), np.fmax.reduce(values)), "bars", name)
            if not self._ticks or legend_lines(scene) > legend_lines(self._roomiest):
                self._roomiest: Scene = scene
            for shaded in scene.layers:
                self._colours |= dict.fromkeys(shaded.legend["colours"])
                if shaded.layer.paint and (span := shaded.legend.get("scale", {}).get("span")):
                    self._note(span, "scale", shaded.layer.schema.name, shaded.layer.paint.colouring.name)
            try:
                pickle.dump(frame, self._spool)
                self._spool.flush()
            except OSError as error:
                raise CapacityError(f"There is no room for the frames of {self._path}: {error.strerror}.") from None
            self._ticks.append(frame.tick)

    def _shaded(self, frame: Frame) -> Frame:
        """A frame on the scales of the whole film."""
        layers, legends = [], legends_of(self._engine)
        is_backdrop = mutes_ground([each.layer for each in frame.scene.layers])
        for shaded in frame.scene.layers:
            layer = shaded.layer
            span = self._spans.get(("scale", layer.schema.name, layer.paint.colouring.name)) if layer.paint else None
            if span is not None:
                legend, shades = legends.shade(layer, rounded(*span), True, is_backdrop)
                shaded = dataclasses.replace(shaded, legend=legend, shades=shades)
            layers.append(shaded)
        return frame._replace(scene=dataclasses.replace(frame.scene, layers=layers))

    def _images(self) -> Iterator[Any]:
        """All have one size, in whole pairs of pixels, as an MP4 needs."""
        self._spool.seek(0)
        bars, sheet, box = {key[1]: span for key, span in self._spans.items() if key[0] == "bars"}, None, None
        for _ in self._ticks:
            frame = self._shaded(pickle.load(self._spool))
            if not (sheet and sheet.suits(frame)):
                sheet = Sheet(self._engine, frame, self._spans["limits",].T, bars, self._roomiest)
            image = Image.fromarray(sheet.draw(frame))
            box = box or (0, 0, image.width // 2 * 2, image.height // 2 * 2)
            yield image.crop(box).convert("RGB")

    def _encode(self, draft: Path) -> None:
        suffix, palette = draft.suffix, None
        with contextlib.ExitStack() as writing:
            for image in self._images():
                if suffix == ".gif":
                    palette = palette or _palette(image, [*total_colours(self._engine).values(), *self._colours])
                    data = image.quantize(palette=palette, dither=Image.Dither.NONE).tobytes() + _as_pal8(palette)
                with uninterrupted():
                    if not self._written:
                        options = {"fps": FRAMES_A_SECOND, "macro_block_size": 1, **copy.deepcopy(_CODECS[suffix])}
                        writer = imageio_ffmpeg.write_frames(str(draft), image.size, **options)
                        writing.enter_context(contextlib.closing(writer)).send(None)
                    writer.send(data if palette else image.tobytes())
                    self._written += 1

    def _write(self) -> None:
        """Through a draft, so that a failure leaves an earlier film as it was."""
        draft = self._path.with_name(f".draft-{os.getpid()}{self._suffix}")
        try:
            try:
                self._encode(draft)
            except KeyboardInterrupt:
                if self._written:
                    draft.replace(self._path)
                    logger.warning(
                        "%s has only the first %d of its %d frames.", self._path, self._written, len(self._ticks)
                    )
                raise
            draft.replace(self._path)
        except OSError:
            raise CapacityError(f"ffmpeg could not write {self._path}. Check that there is room.") from None
        finally:
            draft.unlink(missing_ok=True)


def _palette(image: Any, own: list[str]) -> Any:
    """A GIF's colours: the first frame's, and each of the film's own as it fades into the ground."""
    shares = np.linspace(0, 1, 8)[:, None, None]
    fading = 255 * (to_rgba_array([*own, GROUND]) * shares + to_rgba_array(GROUND) * (1 - shares))[..., :3]
    everything = np.concatenate(
        [np.unique(np.asarray(image)[::3, ::3].reshape(-1, 3), axis=0), *[fading.reshape(-1, 3).astype(np.uint8)] * 8]
    )
    palette = Image.fromarray(everything[None]).quantize(255, Image.Quantize.MAXCOVERAGE).getpalette() or []
    (chosen := Image.new("P", (1, 1))).putpalette([*bytes.fromhex(GROUND[1:]), *palette])
    return chosen


def _as_pal8(palette: Any) -> bytes:
    """As ffmpeg takes it after each frame's pixels."""
    colours = np.full((256, 4), 255, np.uint8)
    given = np.reshape(palette.getpalette(), (-1, 3))
    colours[: len(given), 2::-1] = given
    return colours.tobytes()
