"""The model file: a fitted model as settings and arrays. Opening one runs no code."""

import os
import sys
from dataclasses import replace
from typing import Any, cast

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
from marginlearn.model._archive import Archive, OversizeError, write_archive
from marginlearn.model._calibration import Calibration, Confidence, Sample
from marginlearn.model._consistency import check_consistent
from marginlearn.model._gallery import Gallery
from marginlearn.model._methods import HEADS, METRICS
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._training import Fitted

FORMAT_VERSION = 2

_FORMAT_NAME = "marginlearn model"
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
    with atomic_write(path) as file:
        write_archive(file, manifest, codec.arrays)


def read_model(path: FilePath, network: Any) -> tuple[dict[str, Any], Fitted]:
    with open(path, "rb") as file:  # noqa: PTH123  (keeps the path as typed for OSError's message)
        try:
            return _read_archive(Archive(file), path, network)
        except (_IntactFileError, MissingExtraError):
            raise
        except OversizeError as error:
            raise InputError(
                f"{path} is damaged: what it unpacks to does not agree with its size; "
                "get another copy, or fit the model again."
            ) from error
        except MemoryError as error:
            raise InputError(
                f"{path} unpacks to more than the memory holds; use a larger machine, or get "
                "another copy if the model should be small."
            ) from error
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


def _read_archive(archive: Archive, path: FilePath, network: Any) -> tuple[dict[str, Any], Fitted]:
    manifest = archive.manifest
    if manifest["format"] != _FORMAT_NAME:
        raise ValueError("another program's manifest")
    if manifest["format_version"] > FORMAT_VERSION:
        raise _IntactFileError(
            f"{path} is in model format {manifest['format_version']}, which is newer than this "
            f"release reads ({FORMAT_VERSION}); upgrade marginlearn."
        )
    archive.check_unedited()
    # Linux promises memory that it lacks, and kills the process that then uses it.
    if sys.platform == "linux" and archive.unpacked_size > _physical_memory():
        raise MemoryError
    codec = StateCodec(_KINDS, cast(Any, archive), {"network": network})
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
    check_consistent(fitted)
    return dict(codec.decode(manifest["settings"])), fitted


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
