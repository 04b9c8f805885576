import os
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn.data.encoders.cache import VectorCache

VECTORS = {b"key %d" % row: np.full(384, row, np.float32) for row in range(12)}
KEYS = list(VECTORS)


def test_a_full_disk_is_one_warning_and_the_cache_keeps_what_it_had(full_disk):
    (cache := VectorCache.of("model")).write(old := {key: VECTORS[key] for key in KEYS[:3]})
    for room in [0, cache.path.stat().st_size + 1000]:
        with full_disk(room), pytest.warns(UserWarning, match="free some space") as warned:
            cache.write(VECTORS)
        assert [str(cache.path) in str(each.message) for each in warned] == [True]
        np.testing.assert_equal(cache.read(KEYS), old)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    (cache := VectorCache(tmp_path_factory.mktemp("cache") / "whole")).write(VECTORS)
    return cache.path


# Most of what gives a SQLite file its structure lies at the ends of its pages.
@given(st.integers(0, 7), st.integers(-100, 120), st.integers(0, 255))
def test_a_damaged_cache_gives_no_wrong_vector(whole, page, offset, flips):
    content = bytearray(whole.read_bytes())
    position = (4096 * page + offset) % len(content)
    content[position] ^= flips
    cache = VectorCache(whole.with_name("damaged"))
    cache.path.write_bytes(content if flips else content[:position])
    with warnings.catch_warnings(action="ignore"):
        for _ in range(2):
            found = cache.read(KEYS)
            np.testing.assert_equal(found, {key: VECTORS[key] for key in found})
            cache.write({key: VECTORS[key] for key in KEYS if key not in found})


@pytest.mark.parametrize(
    "damage", [lambda data: data[:6000], lambda data: data.replace(b"TABLE", b"T\xc1BLE")]
)
def test_a_cache_that_sqlite_cannot_read_starts_again(whole, tmp_path, damage):
    (cache := VectorCache(tmp_path / "damaged")).path.write_bytes(damage(whole.read_bytes()))
    with pytest.warns(UserWarning, match="starts again empty"):
        assert cache.read(KEYS) == {}
    cache.write(VECTORS)
    np.testing.assert_equal(cache.read(KEYS), VECTORS)


def test_over_the_limit_other_models_go_first_and_then_the_oldest_entries(
    cache_folder, monkeypatch
):
    def fill(name, start, stop):
        cache = VectorCache.of(name)
        cache.write({b"%d" % row: np.full(256, row, np.float32) for row in range(start, stop)})
        return cache

    monkeypatch.setenv("MARGINLEARN_CACHE_MB", "0.5")
    used, unused = fill("used", 0, 100), fill("unused", 0, 100)
    (kept := cache_folder / "mine.sqlite").write_bytes(bytes(10**6))
    os.utime(used.path, (1, 1))
    os.utime(unused.path, (2, 2))
    used.read([b"0"])
    newest = fill("newest", 0, 200)
    assert set(cache_folder.iterdir()) == {used.path, newest.path, kept}
    fill("newest", 200, 600)
    assert set(cache_folder.iterdir()) == {newest.path, kept}
    assert 300_000 < newest.path.stat().st_size <= 500_000
    assert list(newest.read([b"0", b"599"])) == [b"599"]


def test_a_limit_of_zero_turns_the_cache_off(cache_folder, monkeypatch):
    (old := VectorCache.of("old")).write(VECTORS)
    monkeypatch.setenv("MARGINLEARN_CACHE_MB", "0")
    VectorCache.of("new").write(VECTORS)
    assert (old.read(KEYS), list(cache_folder.iterdir())) == ({}, [old.path])
    monkeypatch.setenv("MARGINLEARN_CACHE_MB", "2 GB")
    with pytest.raises(ValueError, match="'2 GB'; set it to a number of megabytes"):
        old.read(KEYS)
