"""A bundle on disk: `bundle.json` and `weights.safetensors`. Nothing is pickled."""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from learnstream.models.bundle import STARTER, Bundle, TrainedTest, starter_bundle
from learnstream.models.forecast import Forecast
from learnstream.models.online.model import Layer, fingerprint
from learnstream.models.parameters import Parameters, Stored
from learnstream.models.posttest.model import PostTestModel
from learnstream.models.posttest.paper import Taught
from learnstream.models.skills.model import SkillModel
from learnstream.models.skills.registry import SKILL_MODELS
from learnstream.models.vocabulary import Vocabulary
from learnstream.schemas.errors import InputError
from learnstream.whole_files import write_whole

BUNDLE_FORMAT = 1
MANIFEST = "bundle.json"
WEIGHTS = "weights.safetensors"

_WAITING_WEIGHTS = "weights.{}.waiting"
_ID_LENGTH = 12
_FIRST_FINGERPRINT = "f038cd5fa2c00b00"
"""That of the online model of 0.2.0, whose ids did not include one. This never changes."""
_Tensors = dict[str, NDArray[Any]]


def bundle_id(bundle: Bundle) -> str:
    """The `model` of outputs and states: a digest of all that is fixed about the bundle's models.

    That is its content, which its manifest's id covers, and the online model if it has one.
    """
    models, tensors = _flatten(bundle)
    if bundle.learning_layer() and (online := fingerprint()) != _FIRST_FINGERPRINT:
        models["online"] = online
    return _digest(models, tensors)


def content_id(bundle: Bundle) -> str:
    """The id in the bundle's manifest, which releases up to 0.2.0 gave as its `model`."""
    return _digest(*_flatten(bundle))


def save_bundle(bundle: Bundle, folder: Path) -> None:
    """Write the bundle into a folder, in place of one that is there.

    Wherever this stops, the folder holds the old bundle or the new one. Replacing the manifest
    is the one step that switches: until then the new weights wait under a name of their own.
    """
    files = bundle_contents(bundle)
    waiting = folder / _WAITING_WEIGHTS.format(content_id(bundle))
    write_whole(waiting, files[WEIGHTS])
    write_whole(folder / MANIFEST, files[MANIFEST])
    waiting.replace(folder / WEIGHTS)
    for left_behind in folder.glob(_WAITING_WEIGHTS.format("*")):
        left_behind.unlink()


def bundle_contents(bundle: Bundle) -> dict[str, bytes]:
    """The bundle's files by name, for a host to keep."""
    models, tensors = _flatten(bundle)
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError("training gave parameters that are not finite; no bundle was written")
    manifest = {
        "format": BUNDLE_FORMAT,
        "id": _digest(models, tensors),
        "course": bundle.course,
        "provenance": bundle.provenance,
        "models": models,
    }
    text = json.dumps(manifest, indent=1, allow_nan=False)
    return {MANIFEST: f"{text}\n".encode(), WEIGHTS: safetensors.numpy.save(tensors)}


def load_bundle(folder: Path) -> Bundle:
    """Read a bundle, or raise `InputError` if it is missing, damaged or of another format.

    The name `starter` stands for the starter, unless a folder has that name.
    """
    if folder == Path(STARTER) and not folder.is_dir():
        return starter_bundle()

    def read(name: str, content: str) -> bytes:
        waiting = folder / _WAITING_WEIGHTS.format(content)
        return (waiting if content and waiting.exists() else folder / name).read_bytes()

    try:
        return _read(read, str(folder))
    except OSError as error:
        raise InputError(f"{folder} is not a bundle: {error.filename}: {error.strerror}") from None


def bundle_from(files: Mapping[str, bytes], place: str) -> Bundle:
    """The bundle of these `bundle_contents`, which were kept in that place."""
    return _read(lambda name, _: files[name], place)


def _read(read: Callable[[str, str], bytes], place: str) -> Bundle:
    """`read` is given a file's name, and the bundle's id once that is known."""
    try:
        manifest = json.loads(read(MANIFEST, ""))
        if manifest["format"] != BUNDLE_FORMAT:
            raise InputError(
                f"{place} is a bundle of format {manifest['format']}, and this learnstream "
                f"reads format {BUNDLE_FORMAT}; upgrade learnstream"
            )
        tensors = safetensors.numpy.load(read(WEIGHTS, manifest["id"]))
        if manifest["id"] != _digest(manifest["models"], tensors):
            raise ValueError("its content does not match its id")
        return _assemble(manifest, tensors)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"the bundle in {place} is damaged ({error}); copy or train it again"
        ) from None


def _flatten(bundle: Bundle) -> tuple[dict[str, Any], _Tensors]:
    tensors: _Tensors = {}

    def store(path: str, model: object) -> dict[str, Any]:
        stored = cast(Parameters, model).stored()
        tensors.update({f"{path}/{name}": tensor for name, tensor in stored.tensors.items()})
        return stored.settings

    models = {
        "skills": bundle.skills.names,
        "items": bundle.items.names,
        "timed": bundle.timed,
        "skill_models": {name: store(name, model) for name, model in bundle.skill_models.items()},
        "blend_weights": dict(bundle.blend_weights),
        "blend_intercept": bundle.blend_intercept,
        "forecasts": {
            name: store(f"forecast/{name}", model) for name, model in bundle.forecasts.items()
        },
        "posttest": bundle.posttest and store("posttest", bundle.posttest),
    }
    # Parts that the first release lacked are left out when empty, so that its ids still match.
    later = {
        "layer": bundle.layer and store("layer", bundle.layer),
        "variety": dict(bundle.variety),
        "starter_share": bundle.starter_share,
        "tests": [
            [name, msgspec.to_builtins(taught), play and store(f"test/{number}", play), *rest]
            for number, (name, (taught, play, *rest)) in enumerate(bundle.tests.items())
        ],
    }
    models |= {name: part for name, part in later.items() if part}
    return models, tensors


def _assemble(manifest: dict[str, Any], tensors: _Tensors) -> Bundle:
    def stored(path: str, settings: dict[str, Any]) -> Stored:
        prefix = f"{path}/"
        own = (name for name in tensors if name.startswith(prefix))
        return Stored(settings, {name.removeprefix(prefix): tensors[name] for name in own})

    models = manifest["models"]
    posttest, layer = models["posttest"], models.get("layer")
    return Bundle(
        course=manifest["course"],
        skills=Vocabulary(models["skills"]),
        items=Vocabulary(models["items"]),
        timed=models["timed"],
        skill_models={
            name: cast(SkillModel, SKILL_MODELS[name].from_stored(stored(name, settings)))
            for name, settings in models["skill_models"].items()
        },
        blend_weights=models["blend_weights"],
        blend_intercept=models["blend_intercept"],
        forecasts={
            name: Forecast.from_stored(stored(f"forecast/{name}", settings))
            for name, settings in models["forecasts"].items()
        },
        posttest=posttest and PostTestModel.from_stored(stored("posttest", posttest)),
        provenance=manifest["provenance"],
        layer=layer and Layer.from_stored(stored("layer", layer)),
        variety=models.get("variety", {}),
        starter_share=models.get("starter_share", 0.0),
        tests={
            name: TrainedTest(
                msgspec.convert(taught, Taught),
                play and PostTestModel.from_stored(stored(f"test/{number}", play)),
                *rest,
            )
            for number, (name, taught, play, *rest) in enumerate(models.get("tests", []))
        },
    )


def _digest(models: dict[str, Any], tensors: _Tensors) -> str:
    layout = {name: (tensor.dtype.name, tensor.shape) for name, tensor in tensors.items()}
    digest = sha256(json.dumps([models, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()[:_ID_LENGTH]
