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
