"""A model file gives the right model or is refused by name, whatever has been done to it."""

import io
import json
import pickle
import subprocess
import sys
import zipfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marginlearn import Model
from marginlearn._base.errors import InputError
from marginlearn.storage._archive import Format, read_archive, write_archive

from samples import peak_megabytes

FORMATS = Path(__file__).parent / "formats"
ROWS = pd.read_csv(FORMATS / "rows.csv")
MANIFEST = "manifest.json"
VECTORS = "model/pipeline/gallery/vectors.npy"
COMPONENTS = "model/pipeline/metric/components_.npy"
# Between them they have every head that hands stored arrays to a kernel.
OLD = ["v2-lmnn+svm", "v1-energy", "v1-multi-metric", "v1-clusters", "v1-kernel-lmnn"]
CAPPED = """
import resource, sys, time
from pathlib import Path
from marginlearn import Model

mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**25,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
for name in sys.argv[1:]:
    try:
        Model.load(name)
    except ValueError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fruit.model"
    Model.load(FORMATS / "v2-lmnn+svm.model").save(path)
    return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, method=zipfile.ZIP_STORED, declared=None):
    """A well-formed zip, unless its directory is to declare something else of some members."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        for name, claims in (declared or {}).items():
            for attribute, value in claims.items():
                setattr(archive.getinfo(name), attribute, value)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def header(shape, dtype="<f8"):
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def answers(path):
    model = Model.load(path)
    return model.info(), model.predict(ROWS).to_dict(), model.search(ROWS).to_dict()


@cache
def right_answers():
    return answers(FORMATS / "v2-lmnn+svm.model")


def outcome(folder, content):
    """The answers of a model with this content, or None if it is refused by name."""
    (path := folder / "altered.model").write_bytes(content)
    try:
        Model.load(path)
    except InputError as error:
        message = str(error)
    else:
        return answers(path)
    assert message.startswith(f"{path} ")
    return None


def edited_array(data, members):
    name = data.draw(st.sampled_from([name for name in members if name.endswith(".npy")]))
    array = np.load(io.BytesIO(members[name]))
    if array.size and data.draw(st.booleans()):
        values = [np.nan] if array.dtype.kind == "f" else [-(10**6), -1, 0, 10**6]
        array.flat[data.draw(st.integers(0, array.size - 1))] = data.draw(st.sampled_from(values))
    else:
        shapes = [array[:-1], array[:0], array[..., :-1], array.repeat(2, 0), array[None]]
        array = shapes[data.draw(st.integers(0, len(shapes) - 1))]
    return members | {name: npy(array)}


def edited_manifest(data, members):
    def places(node):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield node, key
            yield from places(value) if isinstance(value, dict | list) else []

    found = list(places(manifest := json.loads(members[MANIFEST])))
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    if data.draw(st.booleans()):
        del node[key]
    else:
        node[key] = data.draw(st.sampled_from([None, -1, 3, 0.5, 10**9, "text", [], {}]))
    return members | {MANIFEST: json.dumps(manifest)}


def without_one(data, members):
    gone = data.draw(st.sampled_from(list(members)))
    return {name: content for name, content in members.items() if name != gone}


def two_swapped(data, members):
    a, b = data.draw(st.permutations(list(members)))[:2]
    return members | {a: members[b], b: members[a]}


@settings(max_examples=100)
@given(st.data())
def test_a_file_with_cut_or_flipped_bytes_is_refused_by_name_or_still_right(saved, data):
    content = bytearray(saved.read_bytes())
    position = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[position:]
    else:
        content[position] ^= data.draw(st.integers(1, 255))
    assert (found := outcome(saved.parent, content)) is None or found == right_answers()


@pytest.mark.parametrize("edit", [edited_array, edited_manifest, without_one, two_swapped])
@given(data=st.data())
def test_a_file_edited_and_zipped_again_is_refused_by_name_or_still_right(saved, edit, data):
    found = outcome(saved.parent, zipped(edit(data, members_of(saved))))
    assert found is None or found == right_answers()


def test_a_file_that_is_only_zipped_again_still_opens(saved):
    members = {"model/": "", ".DS_Store": "litter"} | dict(reversed(members_of(saved).items()))
    assert outcome(saved.parent, zipped(members, zipfile.ZIP_DEFLATED)) == right_answers()


@pytest.mark.parametrize("name", OLD)
@settings(max_examples=15)
@given(data=st.data())
def test_without_checksums_an_edited_array_is_refused_or_still_gives_answers(saved, name, data):
    found = outcome(saved.parent, zipped(edited_array(data, members_of(FORMATS / f"{name}.model"))))
    assert found is None or set(found[1]["prediction"].values()) <= set(found[0]["classes"])


@pytest.mark.parametrize(
    ("name", "member", "edit"),
    [
        ("v2-lmnn+svm", "head/intercept_", lambda array: array[:-1]),
        ("v2-lmnn+svm", "head/n_support_", lambda array: np.append(array, 0)),
        ("v2-lmnn+svm", "head/classes_", lambda array: array[::-1]),
        ("v2-lmnn+svm", "metric/components_", lambda array: np.eye(7)),
        ("v1-energy", "head/_reaches", lambda array: array[:, :-1]),
        ("v1-none", "gallery/codes", lambda array: np.append(array[1:], -1)),
        ("items-v2-tfidf", "encoder/blocks/message/n_having", lambda array: array[:-1]),
    ],
)
def test_an_array_that_would_be_indexed_wrongly_is_refused(name, member, edit, tmp_path):
    members, member = members_of(FORMATS / f"{name}.model"), f"model/pipeline/{member}.npy"
    members[member] = npy(edit(np.load(io.BytesIO(members[member]))))
    assert outcome(tmp_path, zipped(members)) is None


@pytest.mark.parametrize(
    ("old", "new"), [(b'"format_version": ', b'"format_version": 9'), (b'"LMNN"', b'"Popen"')]
)
def test_a_file_from_a_newer_release_asks_for_an_upgrade(old, new, tmp_path):
    members = members_of(FORMATS / "v2-lmnn+svm.model")
    members[MANIFEST] = members[MANIFEST].replace(old, new)
    (tmp_path / "a").write_bytes(zipped(members))
    with pytest.raises(InputError, match="upgrade marginlearn"):
        Model.load(tmp_path / "a")


def test_a_pickle_inside_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    # Padded to the length that its header declares, so that the size does not give it away.
    pickled = pickle.dumps(Trap())
    count = len(pickled) // 8 + 1
    trap = header((count,), "|O") + pickled.ljust(8 * count)
    members = members_of(FORMATS / "v2-lmnn+svm.model") | {COMPONENTS: trap}
    assert outcome(tmp_path, zipped(members)) is None
    assert not (tmp_path / "ran").exists()


def bombs():
    """Each would take more than the cap of 32 MB. The last is honest about it."""
    members, deflated = members_of(FORMATS / "v2-none.model"), zipfile.ZIP_DEFLATED
    zeros, huge = bytes(40 * 10**6), header((10**11,))

    def with_model(model):
        manifest = json.loads(members[MANIFEST]) | {"model": model}
        return members | {MANIFEST: json.dumps(manifest)}

    def with_vectors(content, **claims):
        return zipped(members | {VECTORS: content}, deflated, {VECTORS: claims})

    yield "shape", with_vectors(huge)
    yield "shape-and-size", with_vectors(huge, file_size=len(huge) + 8 * 10**11)
    yield "both-sizes", with_vectors(huge, file_size=len(huge) + 8 * 10**11, compress_size=10**10)
    yield "empty-rows", with_vectors(header((10**11, 0)))
    yield "long-header", with_vectors(b"\x93NUMPY\x02\x00\xff\xff\xff\x7f" + zeros)
    lie = {"file_size": 2, "CRC": zlib.crc32(b"{}")}
    yield "size-too-small", zipped({MANIFEST: b"{}" + zeros}, deflated, {MANIFEST: lie})
    yield "other-method", zipped({MANIFEST: b"{}" + zeros}, zipfile.ZIP_BZIP2, {MANIFEST: lie})
    yield "long-manifest", zipped({MANIFEST: zeros}, deflated)
    yield "many-values", zipped({MANIFEST: b"[" + b"[]," * 4 * 10**6 + b"0]"}, deflated)
    yield "deep", zipped({MANIFEST: b"[" * 10**5 + b"]" * 10**5}, deflated)
    repeated = with_model([{"array": "a"}] * 1000) | {"a.npy": npy(np.zeros(10**5))}
    yield "repeated", zipped(repeated, deflated)
    yield "honest", with_vectors(header((5 * 10**6,)) + zeros)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
@pytest.mark.slow
def test_a_file_that_unpacks_to_far_more_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    names = []
    for name, content in bombs():
        (tmp_path / name).write_bytes(content)
        names.append(name)
    command = [sys.executable, "-c", CAPPED, *names]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    verdicts = [" ".join(line.split()[:3]).rstrip(":") for line in lines]
    too_large = ["shape-and-size", "both-sizes", "honest"]  # by what they declare
    assert verdicts == [
        f"{name} {'unpacks to' if name in too_large else 'is damaged'}" for name in names
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse the memory themselves.")
def test_a_model_larger_than_the_machine_is_refused_before_it_is_read(saved, monkeypatch):
    monkeypatch.setattr("marginlearn.storage._archive._physical_memory", lambda: 1000)
    with pytest.raises(InputError, match="more than the memory holds"):
        Model.load(saved)


@pytest.mark.slow
def test_honest_contents_open_however_well_they_shrink(tmp_path):
    parts = {"texts": ["é" * 240] * 13_000, "labels": [0] * 600_000, "zeros": np.zeros(10**6)}
    write_archive(tmp_path / "a", format := Format("test", 1, tuple(parts)), parts)
    np.testing.assert_equal(read_archive(tmp_path / "a", format), (1, parts, True))


def test_loading_holds_an_array_once(tmp_path):
    members = members_of(FORMATS / "v2-lmnn+svm.model")
    members["model/pipeline/metric/target_neighbors_.npy"] = npy(np.zeros(2_500_000))
    (path := tmp_path / "a").write_bytes(zipped(members))
    Model.load(path)
    assert 20 < peak_megabytes(lambda: Model.load(path)) < 24
