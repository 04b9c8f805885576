"""Generate a table of invented people in which some appear several times, with faults.

Names and cities are as unevenly common as real ones, and people live in households, so that
agreeing on a name or on a whole address does not make two rows the same person.

    python benchmarks/people.py 20000 FOLDER    # writes table.csv and truth.csv
"""

import argparse
import random
import string
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

Columns = dict[str, np.ndarray]  # arrays of Python strings, all of one length

ONSETS = [*"bbcddfghjkllmmnnprrssttvwz", "br", "ch", "cl", "dr", "gr", "sh", "st", "th"]
VOWELS = [*"aaaaeeeeiiiooouy", "ai", "ea", "ie", "ou"]
CODAS = [*[""] * 10, *"llmnnrrst", "ck", "ll", "nd", "rt"]
SURNAME_ENDINGS = [*[""] * 8, "son", "er", "man", "ton", "ley", "ez", "ov", "ski"]
CITY_ENDINGS = ["", "", "", "ton", "ville", "ford", "field", "burg", " falls", " park"]
STREET_KINDS = [" street", " street", " road", " road", " avenue", " lane", " drive", " close"]
PROVIDERS = [*["@mail.example"] * 5, *["@post.example"] * 2, "@inbox.example", "@net.example"]
# How often each fault is drawn, relative to the others.
FAULTS = {"typo": 55, "blank": 15, "initial": 5, "swap": 4, "move": 7, "phone": 7, "email": 7}
BLANK_PHONES, BLANK_EMAILS = 0.35, 0.45


@dataclass(frozen=True)
class Vocabulary:
    words: np.ndarray
    shares: np.ndarray

    def draw_ranks(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.words), n, p=self.shares)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.words[self.draw_ranks(n, rng)]


@dataclass(frozen=True)
class Country:
    """The names and places to draw from. They do not grow with the table, as in a real country."""

    given_names: Vocabulary
    surnames: Vocabulary
    streets: Vocabulary
    cities: Vocabulary


def generate(
    n_records: int, seed: int = 0, duplicate_share: float = 0.4
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a shuffled table of text cells, and the number of the person in each row.

    ``duplicate_share`` of the rows are faulty copies of another row. A person has up to five
    copies, each with one to four faults. A blank cell is the empty string.
    """
    n_copies = int(n_records * duplicate_share)
    n_people = n_records - n_copies
    if not 0 <= n_copies <= 5 * n_people:
        raise ValueError(f"duplicate_share is {duplicate_share}; it must be from 0 to 5/6.")
    rng = np.random.default_rng(seed)
    country = invent_country(rng)
    people = draw_people(n_people, country, rng)
    originals = draw_originals(n_people, n_copies, rng)
    copies = {name: cells[originals] for name, cells in people.items()}
    add_faults(copies, country, rng)

    order = rng.permutation(n_records)
    columns = {name: np.concatenate([people[name], copies[name]])[order] for name in people}
    table = pd.DataFrame({"id": as_text(np.arange(n_records)), **columns})
    return table, np.concatenate([np.arange(n_people), originals])[order]


def as_text(values: np.ndarray) -> np.ndarray:
    return np.array([str(value) for value in values.tolist()], dtype=object)


def pick(choices: list[str], n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(np.array(choices, dtype=object), n)


def initials(names: np.ndarray) -> np.ndarray:
    return np.array([name[:1] for name in names], dtype=object)


def invent_vocabulary(
    size: int, offset: float, endings: list[str], rng: np.random.Generator
) -> Vocabulary:
    """Build distinct words from syllables, with shares proportional to 1 / (rank + offset)."""
    n = 2 * size  # leaves enough once repeats are dropped
    first, second, third = (pick(ONSETS, n, rng) + pick(VOWELS, n, rng) for _ in range(3))
    words = first + pick(CODAS, n, rng) + np.where(rng.random(n) < 0.8, second, "")
    words += np.where(rng.random(n) < 0.15, third, "") + pick(CODAS, n, rng)
    words = pd.unique(words + pick(endings, n, rng))[:size]
    weights = 1 / (np.arange(1, len(words) + 1) + offset)
    return Vocabulary(words, weights / weights.sum())


def invent_country(rng: np.random.Generator) -> Country:
    # The offsets give the commonest given name 2.5%, surname 1% and city 5%.
    return Country(
        given_names=invent_vocabulary(5000, 5, [""], rng),
        surnames=invent_vocabulary(100_000, 10, SURNAME_ENDINGS, rng),
        streets=invent_vocabulary(20_000, 15, STREET_KINDS, rng),
        cities=invent_vocabulary(3000, 2, CITY_ENDINGS, rng),
    )


def draw_addresses(n: int, country: Country, rng: np.random.Generator) -> Columns:
    city, street = country.cities.draw_ranks(n, rng), country.streets.draw_ranks(n, rng)
    # A city has a run of postcodes as long as its size needs, and each street lies in one.
    n_postcodes = np.ceil(5000 * country.cities.shares).astype(int)
    first_postcode = 10_000 + 12 * (np.cumsum(n_postcodes) - n_postcodes)
    return {
        "street": as_text(rng.geometric(1 / 60, n)) + " " + country.streets.words[street],
        "city": country.cities.words[city],
        "postcode": as_text(first_postcode[city] + street % n_postcodes[city]),
    }


def draw_phones(n: int, rng: np.random.Generator) -> np.ndarray:
    return as_text(200 + 13 * rng.integers(60, size=n)) + as_text(rng.integers(2e6, 1e7, n))


def draw_emails(given: np.ndarray, surname: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n = len(given)
    start = np.where(rng.random(n) < 0.35, initials(given), given)
    number = np.where(rng.random(n) < 0.4, as_text(rng.integers(1, 100, n)), "")
    separator = pick([".", ".", "", "", "_"], n, rng)
    return start + separator + surname + number + pick(PROVIDERS, n, rng)


def draw_people(n: int, country: Country, rng: np.random.Generator) -> Columns:
    """Draw different people, in households that share an address and mostly a surname."""
    household = np.cumsum(rng.random(n) < 0.6)  # of 1.7 people on average
    n_households = n + 1

    def mostly_shared(share: float, of_household: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.where(rng.random(n) < share, of_household[household], own)

    given = country.given_names.draw(n, rng)
    surname = mostly_shared(
        0.9, country.surnames.draw(n_households, rng), country.surnames.draw(n, rng)
    )
    addresses = draw_addresses(n_households, country, rng)
    phone = mostly_shared(0.5, draw_phones(n_households, rng), draw_phones(n, rng))
    days = np.arange("1935-01-01", "2008-01-01", dtype="datetime64[D]")
    return {
        "given_name": given,
        "surname": surname,
        "birth_date": rng.choice(as_text(days), n),
        **{name: cells[household] for name, cells in addresses.items()},
        "phone": np.where(rng.random(n) < BLANK_PHONES, "", phone),
        "email": np.where(rng.random(n) < BLANK_EMAILS, "", draw_emails(given, surname, rng)),
    }


def draw_originals(n_people: int, n_copies: int, rng: np.random.Generator) -> np.ndarray:
    """Return the person that each copy is made from."""
    counts = rng.choice([1, 2, 3, 4, 5], n_people, p=[0.5, 0.25, 0.13, 0.08, 0.04])
    if counts.sum() < n_copies:
        counts[:] = 5
    return np.repeat(rng.permutation(n_people), counts)[:n_copies]


def add_faults(copies: Columns, country: Country, rng: np.random.Generator) -> None:
    """Give each row one to four faults, in place."""
    n = len(copies["surname"])
    n_faults = rng.choice([1, 2, 3, 4], n, p=[0.3, 0.3, 0.25, 0.15])
    weights = np.array(list(FAULTS.values()))
    counts = dict(zip(FAULTS, rng.multinomial(n_faults, weights / weights.sum()).T, strict=True))
    given, surname = copies["given_name"], copies["surname"]

    # Changes in the person's life come first, so that the clerk's errors also fall on them.
    rows = np.flatnonzero(counts["move"])
    for name, cells in draw_addresses(len(rows), country, rng).items():
        copies[name][rows] = cells
    rows = np.flatnonzero(counts["phone"])
    copies["phone"][rows] = draw_phones(len(rows), rng)
    rows = np.flatnonzero(counts["email"])
    copies["email"][rows] = draw_emails(given[rows], surname[rows], rng)
    rows = np.flatnonzero(counts["initial"])
    given[rows] = initials(given[rows])
    rows = np.flatnonzero(counts["swap"])
    given[rows], surname[rows] = surname[rows], given[rows]

    # Python's generator is far quicker than NumPy's for one number at a time.
    clerk = random.Random(int(rng.integers(2**63)))
    for fault in ["blank", "typo"]:
        for row in np.repeat(np.arange(n), counts[fault]).tolist():
            cells = clerk.choice([cells for cells in copies.values() if cells[row]])
            cells[row] = mistype(cells[row], clerk) if fault == "typo" else ""


def mistype(text: str, clerk: random.Random) -> str:
    """Insert, delete or replace one character, or transpose two. Separators stay in place."""
    at = clerk.choice([i for i, character in enumerate(text) if character.isalnum()])
    before, old, after = text[:at], text[at], text[at + 1 :]
    alphabet = string.digits if old.isdigit() else string.ascii_lowercase
    new = clerk.choice(alphabet.replace(old, ""))
    edits = [before + new + old + after, before + new + after]
    if len(text) > 1:
        edits.append(before + after)
    if after[:1].isalnum() and after[0] != old:
        edits.append(before + after[0] + old + after[1:])
    return clerk.choice(edits)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a table of invented people and its truth.")
    parser.add_argument("n_records", type=int)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table, entities = generate(options.n_records, options.seed)
    options.folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.folder / "table.csv", index=False)
    table[["id"]].assign(entity=entities).to_csv(options.folder / "truth.csv", index=False)


if __name__ == "__main__":
    main()
