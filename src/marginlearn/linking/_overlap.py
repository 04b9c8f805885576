"""Compiled loops over pairs of records: the terms that they share, and the codes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled


class Overlap(NamedTuple):
    """How the terms of each pair overlap. Two rows are the left's and the right's."""

    covered: Floats  # the share of each side's squared weights that is on shared terms
    shared: Floats  # the sum of the shared terms' rarities
    rarest_shared: Floats
    unshared: Floats  # likewise, of the terms that only one side has
    rarest_unshared: Floats


class Codes(NamedTuple):
    """The words with digits of each record, and the text in which others' are sought."""

    starts: Ints  # of each record's words
    words: Ints
    word_starts: Ints
    word_bytes: Ints
    text_starts: Ints
    text_bytes: Ints  # without spaces, which may stand anywhere in a code
    rarity: Floats


def cosines(vectors: csr_array, left: Ints, right: Ints) -> Floats:
    """Multiply the paired rows. It is quickest if equal left rows are adjacent."""
    products, scratch = np.zeros(len(left), np.float32), np.zeros(vectors.shape[1], np.float32)
    _multiply(products, scratch, vectors.indptr, vectors.indices, vectors.data, left, right)
    return products


@compiled(_nrt=False, fastmath={"reassoc"})
def _multiply(
    products: Floats,
    scratch: Floats,
    starts: Ints,
    terms: Ints,
    weights: Floats,
    left: Ints,
    right: Ints,
) -> None:
    """Spread a left row over ``scratch``, so that each product is a loop without branches."""
    for pair in range(len(left)):
        a, b = left[pair], right[pair]
        if pair == 0 or a != left[pair - 1]:
            for entry in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
                scratch[np.uint32(terms[entry])] = weights[entry]
        total = 0.0
        for entry in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
            total += scratch[np.uint32(terms[entry])] * weights[entry]
        products[pair] = total
        if pair + 1 == len(left) or a != left[pair + 1]:
            for entry in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
                scratch[np.uint32(terms[entry])] = 0


def overlap(A: csr_array, left: Ints, B: csr_array, right: Ints) -> Overlap:
    """Compare rows of two matrices, whose entries are the rarities of their sorted terms."""
    found = np.zeros((8, len(left)), np.float32)
    _merge(found, A.indptr, A.indices, A.data, left, B.indptr, B.indices, B.data, right)
    return Overlap(found[:2], found[2], found[3], found[4:6], found[6:])


@compiled(_nrt=False)
def _merge(
    found: Floats,
    a_starts: Ints,
    a_terms: Ints,
    a_rarity: Floats,
    left: Ints,
    b_starts: Ints,
    b_terms: Ints,
    b_rarity: Floats,
    right: Ints,
) -> None:
    for pair in range(len(left)):
        i, i_end = a_starts[left[pair]], a_starts[left[pair] + 1]
        j, j_end = b_starts[right[pair]], b_starts[right[pair] + 1]
        a_shared = b_shared = a_rest = b_rest = 0.0
        while i < i_end or j < j_end:
            if j == j_end or (i < i_end and a_terms[i] < b_terms[j]):
                a_rest += a_rarity[i] ** 2
                found[4, pair] += a_rarity[i]
                found[6, pair] = max(found[6, pair], a_rarity[i])
                i += 1
            elif i == i_end or b_terms[j] < a_terms[i]:
                b_rest += b_rarity[j] ** 2
                found[5, pair] += b_rarity[j]
                found[7, pair] = max(found[7, pair], b_rarity[j])
                j += 1
            else:
                a_shared += a_rarity[i] ** 2
                b_shared += b_rarity[j] ** 2
                found[2, pair] += a_rarity[i]
                found[3, pair] = max(found[3, pair], a_rarity[i])
                i, j = i + 1, j + 1
        if a_shared:
            found[0, pair] = a_shared / (a_shared + a_rest)
            found[1, pair] = b_shared / (b_shared + b_rest)


def seek_codes(codes: Codes, owners: Ints, others: Ints) -> Floats:
    """Seek each owner's codes in the other record.

    The rows are the rarity of the rarest code that is found whole, that of the rarest that is
    not, and the longest start of a code that is found, as a share of it, times its rarity.
    """
    found = np.zeros((3, len(owners)), np.float32)
    _seek(found, codes, owners, others)
    return found


@compiled(_nrt=False)
def _seek(found: Floats, codes: Codes, owners: Ints, others: Ints) -> None:
    starts, words, word_starts, word_bytes, text_starts, text, rarity = codes
    for pair in range(len(owners)):
        first, end = text_starts[others[pair]], text_starts[others[pair] + 1]
        for entry in range(starts[owners[pair]], starts[owners[pair] + 1]):
            word = words[entry]
            start, length = word_starts[word], word_starts[word + 1] - word_starts[word]
            longest = 2  # Shorter starts are found by chance.
            for place in range(first, end - 2):
                if text[place] == word_bytes[start] and text[place + 1] == word_bytes[start + 1]:
                    n, most = 2, min(length, end - place)
                    while n < most and text[place + n] == word_bytes[start + n]:
                        n += 1
                    longest = max(longest, n)
            row = 0 if longest == length else 1
            found[row, pair] = max(found[row, pair], rarity[word])
            if longest > 2:
                found[2, pair] = max(found[2, pair], rarity[word] * longest / length)
