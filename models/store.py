"""A model store: a folder or an fsspec URL of immutable versions, and a pointer to one of them.

current                          the number of the version to serve
pinned                           after a rollback, the number to serve instead
versions/7/model.json            the format number, the card, the routes and the weights' checksum
versions/7/weights.safetensors   the network, the shortlist and the blend
versions/7/cases.msgpack.gz      a sample of its training cases, and a hash of each one seen
decisions.jsonl                  what the trainer decided, and on what figures
backtest.json                    the latest backtest, which the board shows
"""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4
from weakref import WeakKeyDictionary

import msgspec
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem
from safetensors import SafetensorError

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.location import locate
from floorcast.models.disk import Disk
from floorcast.models.training_sample import TrainingSample

if TYPE_CHECKING:  # PyTorch takes a second to import, and listing versions does without it.
    from floorcast.models.model import Model

FORMAT = 2  # Models of format 1 are read too. See `ModelCard.forecasts_work`.
BY_HAND = "trained on a log"
KEPT_DECISIONS = 500
BLEND = "blend."  # The names of the blend's arrays start so in the weights.

T = TypeVar("T")
_loaded_from: "WeakKeyDictionary[Model, ModelStore]" = WeakKeyDictionary()


class StoredFormat(msgspec.Struct):
    """The part of model.json that every format has."""

    format: int


class StoredVersion(StoredFormat):
    """A version's model.json."""

    card: msgspec.Raw
    routes: list[tuple[str, ...]]
    checksum: int
    saved: datetime
    origin: str


class SampledStep(msgspec.Struct, gc=False):
    timestamp: datetime


class SeenHashes(msgspec.Struct):
    """The part of a `TrainingSample` that serving needs."""

    seen: bytes = b""
    traces: list[list[SampledStep]] = []


class ModelStore:
    """Adds, lists and loads the versions of a model, and says which of them is served."""

    def __init__(self, place: str | Path) -> None:
        self.place = place
        self.name = str(locate(place))
        """For messages: a URL is shown without its password."""
        try:
            files, self._root = url_to_fs(str(place), use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise FloorcastError(f"cannot open the model store {self.name}: {error}") from None
        self._files = Disk() if isinstance(files, LocalFileSystem) else files

    def current(self) -> str:
        """The version to serve: the pinned one, if there is one."""
        if (version := self.pinned() or self._pointer("current")) is None:
            raise FloorcastError(
                f"there is no model in {self.name}; make one with: "
                f"floorcast train LOG --out {self.name}"
            )
        return version

    def pinned(self) -> str | None:
        return self._pointer("pinned")

    def versions(self) -> list[str]:
        """The versions that were written completely, the oldest first."""
        return [v for v in self._numbers() if self._files.isfile(self._path(v, "model.json"))]

    def describe(self, version: str) -> StoredVersion:
        with self._reading(version):
            text = self._files.cat_file(self._path(version, "model.json"))
            if (found := msgspec.json.decode(text, type=StoredFormat).format) > FORMAT:
                raise FloorcastError(
                    f"the model in {self.name} has format {found}, and this floorcast reads "
                    f"formats up to {FORMAT}; upgrade floorcast"
                )
            return msgspec.json.decode(text, type=StoredVersion)

    def load(self, version: str, device: str = "auto") -> "Model":
        import numpy as np
        import safetensors.torch

        from floorcast.models.blend import Blend
        from floorcast.models.model import Model, ModelCard, pick_device

        description = self.describe(version)
        with self._reading(version):
            weights = self._files.cat_file(self._path(version, "weights.safetensors"))
            if zlib.crc32(weights) != description.checksum:
                raise ValueError("its weights are not as they were written")
            card = ModelCard.model_validate_json(bytes(description.card))
            model = Model(card, description.routes)
            tensors = safetensors.torch.load(weights)
            names = [name for name in tensors if name.startswith(BLEND)]
            arrays = {name.removeprefix(BLEND): tensors.pop(name).numpy() for name in names}
            model.blend = Blend.from_arrays(arrays)
            model.load_state_dict(tensors)
        model.version, model.saved = version, description.saved
        model.training_sample = cache(partial(self.training_sample, version))
        with suppress(FloorcastError):  # A damaged sample does not keep a model from serving.
            sample = self._read_cases(version, SeenHashes)
            model.learned_hashes = np.sort(np.frombuffer(sample.seen, "<u8"))
            ends = (trace[-1].timestamp.timestamp() for trace in sample.traces)
            model.learned_until = max(ends, default=-np.inf)
        _loaded_from[model] = self
        return model.for_serving(pick_device(device, card.config))

    def training_sample(self, version: str) -> TrainingSample:
        return self._read_cases(version, TrainingSample)

    def _read_cases(self, version: str, kind: type[T]) -> T:
        with self._reading(version):
            packed = self._files.cat_file(self._path(version, "cases.msgpack.gz"))
            return msgspec.msgpack.decode(gzip.decompress(packed), type=kind)

    def add(self, model: "Model", origin: str = BY_HAND) -> str:
        """Writes a version, and returns its number. Nothing serves it yet."""
        import safetensors.torch
        import torch

        version = str(max(map(int, self._numbers()), default=0) + 1)
        tensors = {
            name: (tensor.float() if tensor.is_floating_point() else tensor).cpu()
            for name, tensor in model.state_dict().items()
        }
        tensors |= {BLEND + n: torch.from_numpy(a) for n, a in model.blend.to_arrays().items()}
        weights = safetensors.torch.save(tensors)
        cases = gzip.compress(msgspec.msgpack.encode(model.training_sample()), 1, mtime=0)
        card, now = msgspec.Raw(model.card.model_dump_json()), datetime.now(UTC)
        about = StoredVersion(
            FORMAT, card, model.shortlist.routes, zlib.crc32(weights), now, origin
        )
        self._files.makedirs(self._path(version), exist_ok=False)
        self._files.pipe_file(self._path(version, "weights.safetensors"), weights)
        self._files.pipe_file(self._path(version, "cases.msgpack.gz"), cases)
        self._replace(self._path(version, "model.json"), msgspec.json.encode(about))
        model.version = version
        return version

    def point_to(self, version: str) -> None:
        """Makes a version current, as the trainer does. A rollback stays in force."""
        self._replace(f"{self._root}/current", version.encode())

    def promote(self, version: str) -> None:
        """Makes a version current, as a person does. This ends a rollback."""
        self._check(version)
        self.point_to(version)
        with suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/pinned")

    def roll_back(self, version: str | None = None) -> str:
        """Pins this version, or else the one before the one that is served."""
        if version is None:
            current, numbers = self.current(), self._numbers()
            earlier = numbers[: numbers.index(current)] if current in numbers else numbers
            if not (whole := [v for v in self.versions() if v in earlier]):
                raise FloorcastError(f"{self.name} has no version before {current}")
            version = whole[-1]
        self._check(version)
        self._replace(f"{self._root}/pinned", version.encode())
        return version

    def prune(self, keep: int) -> None:
        """Keeps the newest versions, those pointed to, and those that one may want back.

        These are the last one trained on a log, and the last before the weights changed.
        """
        versions, by_weights, by_hand = self.versions(), {}, None
        for version in versions:
            with suppress(FloorcastError):
                about = self.describe(version)
                by_weights[about.checksum] = version
                by_hand = version if about.origin == BY_HAND else by_hand
        kept = {*versions[-keep:], *sorted(by_weights.values(), key=int)[-2:], by_hand}
        kept |= {self.pinned(), self._pointer("current")}
        for version in self._numbers():
            # A later folder with no description may be one that is being written.
            if version not in kept and int(version) < int(versions[-1]):
                with suppress(FileNotFoundError):  # A half-removed version must not look whole.
                    self._files.rm_file(self._path(version, "model.json"))
                self._files.rm(self._path(version), recursive=True)

    def decisions(self) -> list[bytes]:
        try:
            lines: list[bytes] = self._files.cat_file(f"{self._root}/decisions.jsonl").splitlines()
        except FileNotFoundError:
            return []
        return lines

    def keep_decision(self, decision: bytes) -> None:
        lines = [*self.decisions(), decision][-KEPT_DECISIONS:]
        self._replace(f"{self._root}/decisions.jsonl", b"\n".join([*lines, b""]))

    def backtest(self) -> bytes | None:
        try:
            result: bytes = self._files.cat_file(f"{self._root}/backtest.json")
        except FileNotFoundError:
            return None
        return result

    def keep_backtest(self, result: bytes) -> None:
        self._replace(f"{self._root}/backtest.json", result)

    def copy_to(self, folder: Path) -> "ModelStore":
        """A store of its own that holds the served version, under the same number."""
        version, copy = self.current(), ModelStore(folder)
        copy._files.makedirs(copy._path(version))
        with self._reading(version):
            for name in ("model.json", "weights.safetensors", "cases.msgpack.gz"):
                self._files.get_file(self._path(version, name), copy._path(version, name))
        copy.point_to(version)
        return copy

    def _check(self, version: str) -> None:
        if version not in (versions := self.versions()):
            raise FloorcastError(
                f"{self.name} has no version {version}; it has {', '.join(versions) or 'none'}"
            )
        self.load(version, "cpu")

    def _pointer(self, name: str) -> str | None:
        try:
            text: bytes = self._files.cat_file(f"{self._root}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return text.decode(errors="replace").strip()

    def _numbers(self) -> list[str]:
        folder = f"{self._root}/versions"
        paths = self._files.ls(folder, False) if self._files.exists(folder) else []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(filter(str.isdecimal, names), key=int)

    def _path(self, version: str, *names: str) -> str:
        return "/".join([self._root, "versions", version, *names])

    def _replace(self, path: str, content: bytes) -> None:
        """Writes a file in one step, so that a reader never sees half of it."""
        temporary = f"{path}.{uuid4().hex}"
        self._files.pipe_file(temporary, content)
        self._files.mv(temporary, path)

    @contextmanager
    def _reading(self, version: str) -> Iterator[None]:
        """Turns the errors of a damaged version into one that says what to do."""
        broken = (EOFError, gzip.BadGzipFile, zlib.error, SafetensorError, RuntimeError)
        try:
            yield
        except (FileNotFoundError, ValueError, *broken) as error:
            raise FloorcastError(
                f"version {version} in {self.name} is damaged ({error}); train again, or go back "
                f"with: floorcast models rollback --model {self.name}"
            ) from None


def save_model(model: "Model", store: str | Path) -> str:
    """Adds a version, makes it the one that is served, and returns its number."""
    versions = ModelStore(store)
    versions.promote(versions.add(model))
    return model.version


def store_of(model: "Model") -> ModelStore | None:
    """The store that a model was loaded from, if it was."""
    return _loaded_from.get(model)


def load_model(store: str | Path, device: str = "auto") -> "Model":
    """The store's current version, ready to serve on this device."""
    versions = ModelStore(store)
    return versions.load(versions.current(), device)
