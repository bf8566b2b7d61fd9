"""A model store: a folder or an fsspec URL of immutable versions, and a pointer to one of them.

current                          the number of the version to serve
versions/7/model.json            the format number, the card and the shortlist's routes
versions/7/weights.safetensors
"""

from pathlib import Path
from uuid import uuid4

import msgspec
import safetensors.torch
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from safetensors import SafetensorError

from floorcast.eventlog import FloorcastError
from floorcast.models.model import Model, ModelCard, pick_device
from floorcast.models.shortlist import Activities

FORMAT = 1


class Header(msgspec.Struct):
    format: int


class Description(Header):
    card: msgspec.Raw
    routes: list[Activities]


def save_model(model: Model, store: str | Path) -> str:
    """Adds a version, makes it the current one, and returns its number."""
    files, root = _open(store)
    paths = files.ls(f"{root}/versions", False) if files.exists(f"{root}/versions") else []
    names = (path.rstrip("/").rpartition("/")[2] for path in paths)
    version = str(max((int(name) for name in names if name.isdecimal()), default=0) + 1)
    folder = f"{root}/versions/{version}"
    files.makedirs(folder, exist_ok=False)

    card = msgspec.Raw(model.card.model_dump_json())
    weights = {
        name: (tensor.float() if tensor.is_floating_point() else tensor).cpu()
        for name, tensor in model.state_dict().items()
    }
    files.pipe_file(f"{folder}/weights.safetensors", safetensors.torch.save(weights))
    files.pipe_file(
        f"{folder}/model.json",
        msgspec.json.encode(Description(FORMAT, card, model.shortlist.routes)),
    )
    # The pointer moves last and in one step, so a reader never sees half a version.
    draft = f"{root}/current.{uuid4().hex}"
    files.pipe_file(draft, version.encode())
    files.mv(draft, f"{root}/current")
    model.version = version
    return version


def load_model(store: str | Path, device: str = "auto") -> Model:
    """The store's current version, ready to serve on this device."""
    files, root = _open(store)
    if not files.isfile(f"{root}/current"):
        raise FloorcastError(
            f"there is no model in {store}; make one with: floorcast train LOG --out {store}"
        )
    try:
        version = files.cat_file(f"{root}/current").decode().strip()
        text = files.cat_file(f"{root}/versions/{version}/model.json")
        if (found := msgspec.json.decode(text, type=Header).format) != FORMAT:
            raise FloorcastError(
                f"the model in {store} has format {found}, and this floorcast reads format "
                f"{FORMAT}; upgrade floorcast"
            )
        description = msgspec.json.decode(text, type=Description)
        model = Model(ModelCard.model_validate_json(bytes(description.card)), description.routes)
        weights = files.cat_file(f"{root}/versions/{version}/weights.safetensors")
        model.load_state_dict(safetensors.torch.load(weights))
    except (FileNotFoundError, ValueError, RuntimeError, SafetensorError) as error:
        raise FloorcastError(f"the model in {store} is damaged ({error}); train it again") from None
    model.version = version
    return model.for_serving(pick_device(device))


def _open(store: str | Path) -> tuple[AbstractFileSystem, str]:
    try:
        files, root = url_to_fs(str(store))
    except (ImportError, ValueError) as error:
        raise FloorcastError(f"cannot open the model store {store}: {error}") from None
    return files, root
