"""The model file: a zip of ``manifest.json`` and ``.npy`` arrays. Opening one runs no code."""

import io
import json
import zipfile
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from marginlearn import __version__
from marginlearn._base.errors import InputError, MissingExtraError
from marginlearn._base.files import FilePath, atomic_write
from marginlearn._base.state import NotSuppliedError, StateCodec, UnknownKindError
from marginlearn.data._encoder import Encoder, Pixels, ReadyMade
from marginlearn.data._judged import JudgedColumns
from marginlearn.data._pretrained import Pretrained
from marginlearn.data._schema import Schema
from marginlearn.data._table_encoder import TableEncoder
from marginlearn.data._tfidf import Tfidf
from marginlearn.model._calibration import Calibration, Confidence, Sample
from marginlearn.model._gallery import Gallery
from marginlearn.model._methods import HEADS, METRICS
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._training import Fitted

FORMAT_VERSION = 2

_FORMAT_NAME = "marginlearn model"
_MANIFEST = "manifest.json"
_ESTIMATORS = [
    kind
    for each in [*METRICS.values(), *HEADS.values()]
    for kind in (each.estimator, each.inner)
    if kind
]
_PARTS = [
    *[Fitted, Schema, JudgedColumns, Pipeline, Gallery, Calibration, Confidence, Sample],
    *[Encoder, TableEncoder, Pretrained, Tfidf, Pixels, ReadyMade],
]
_KINDS = {kind.__name__: kind for kind in [*_PARTS, *_ESTIMATORS]}


def write_model(path: FilePath, settings: dict[str, Any], fitted: Fitted) -> None:
    network = getattr(fitted.pipeline.metric, "network", None)
    codec = StateCodec(_KINDS, supplied={"network": network})
    manifest = {
        "format": _FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "settings": codec.encode(settings, "settings"),
        "model": codec.encode(fitted, "model"),
    }
    # Members opened for writing get a fixed date, so one model always gives the same bytes.
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest, indent=1).encode())
        for name, array in codec.arrays.items():
            archive.compression = _compression_for(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _compression_for(array: Any) -> int:
    """Embeddings hardly shrink, and trying takes ten times as long as writing them."""
    sample = array.flat[:8192].tobytes()
    shrinks = len(zlib.compress(sample, 1)) < 0.85 * len(sample)
    return zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED


def read_model(path: FilePath, network: Any) -> tuple[dict[str, Any], Fitted]:
    with open(path, "rb") as file:  # noqa: PTH123  (keeps the path as typed for OSError's message)
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, path, network)
        except (_IntactFileError, MissingExtraError):
            raise
        # Damage can surface as nearly any error, from zipfile, json, NumPy or our own classes.
        except Exception as error:
            if network is not None:
                raise InputError(
                    f"{path} is damaged, or its weights do not fit this network; "
                    "give a module of the same build as the one that was fitted."
                ) from error
            raise InputError(
                f"{path} is damaged or is not a marginlearn model; "
                "check the name and the order of the files, or fit the model again."
            ) from error


class _IntactFileError(InputError):
    """Something other than damage keeps the file from opening."""


def _read_archive(
    archive: zipfile.ZipFile, path: FilePath, network: Any
) -> tuple[dict[str, Any], Fitted]:
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != _FORMAT_NAME:
        raise ValueError("another program's manifest")
    if manifest["format_version"] > FORMAT_VERSION:
        raise _IntactFileError(
            f"{path} is in model format {manifest['format_version']}, which is newer than this "
            f"release reads ({FORMAT_VERSION}); upgrade marginlearn."
        )
    # Reading a member whole is what makes zipfile check its CRC.
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    codec = StateCodec(_KINDS, arrays, {"network": network})
    try:
        fitted = codec.decode(manifest["model"])
    except UnknownKindError as error:
        raise _IntactFileError(
            f"{path} holds a {error}, which this release does not know; upgrade marginlearn."
        ) from None
    except NotSuppliedError:
        raise _IntactFileError(
            f"{path} holds the weights of a network of your own; "
            "open it in Python, with Model.load(path, network=module)."
        ) from None
    if manifest["format_version"] == 1:  # It knew only tables, and had no calibration.
        encoder = Encoder(fitted.pipeline.encoder, {}, {}, {})
        pipeline = replace(fitted.pipeline, encoder=encoder)
        fitted = replace(fitted, pipeline=pipeline, n_train=len(pipeline.gallery))
    _check_consistent(fitted)
    return codec.decode(manifest["settings"]), fitted


def _check_consistent(fitted: Fitted) -> None:
    """Catch parts that are each whole but do not belong together."""
    pipeline = fitted.pipeline
    encoder, table, gallery = pipeline.encoder, pipeline.encoder.table, pipeline.gallery
    columns = [gallery.ids, *(gallery.previews or {}).values()]
    if not (
        set(encoder.spans()) == set(fitted.schema.features)
        and table.means.shape == table.scales.shape == (len(table.numeric),)
        and gallery.vectors.shape == (len(gallery), encoder.width)
        and all(len(column) == len(gallery) for column in columns)
        and gallery.codes.max() + 1 == len(gallery.classes) == len(fitted.classes)
        and len(getattr(pipeline.head, "classes_", gallery.classes)) == len(gallery.classes)
    ):
        raise ValueError("the stages do not fit together")
    # One row of each class is enough to run every stage, and quick to index.
    trial = replace(pipeline, gallery=gallery.take(np.unique(gallery.codes, return_index=True)[1]))
    trial.spaces_of(gallery.vectors[:1])
    if trial.head is not None:
        trial.predict(gallery.vectors[:1])
