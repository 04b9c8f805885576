"""Link the records of a folder with Splink or dedupe, each set up as its own examples are.

It runs in the peer's environment, which ``harness.python_of`` builds:

    python link_peers.py splink FOLDER OUT.csv
    python link_peers.py dedupe FOLDER OUT.csv --pairs PAIRS.csv
    python link_peers.py dedupe FOLDER OUT.csv --truth TRUTH.csv

FOLDER holds tableA.csv and tableB.csv, or table.csv, and their column names choose the setup.
OUT.csv gets the columns left,right for two tables, linked one to one, and id,entity for one.
One line of JSON gives the seconds from reading to the result, and the peak memory, which leaves
out dedupe's worker processes.
"""

import argparse
import contextlib
import importlib
import itertools
import json
import logging
import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from memory import process_bytes

THREADS = 2
QUESTIONS = 100
# Keeping only each record's best link removes most false ones, so a low threshold serves better
# than 0.5. dedupe's is that of its linking example; Splink's did best of 0.01, 0.1 and 0.5.
ONE_TO_ONE_THRESHOLDS = {"splink": 0.01, "dedupe": 0.0}
Tables = list[pd.DataFrame]  # one or two, of text cells with NaN for a blank


@dataclass(frozen=True)
class SplinkSetup:
    tables: Tables  # with any derived columns
    comparisons: list[Any]
    blocking: list[Any]
    sure_matches: list[Any]  # rules from which the share of matches among all pairs is estimated
    sure_recall: float  # the share of the matches that those rules are guessed to find
    em_passes: list[Any]


def splink_febrl(tables: Tables) -> SplinkSetup:
    """Set up the model of Splink's FEBRL3 example."""
    from splink import block_on
    from splink import comparison_library as library

    keys = ["soc_sec_id", "given_name", "surname", "date_of_birth", "postcode"]
    return SplinkSetup(
        tables,
        comparisons=[
            *map(library.NameComparison, ["given_name", "surname"]),
            library.DateOfBirthComparison(
                "date_of_birth", input_is_string=True, datetime_format="%Y%m%d"
            ),
            library.DamerauLevenshteinAtThresholds("soc_sec_id", 2),
            *(by_frequency(library.ExactMatch(name)) for name in ["street_number", "postcode"]),
        ],
        blocking=[block_on(key) for key in keys],
        sure_matches=[block_on("soc_sec_id"), *same_name_and("date_of_birth")],
        sure_recall=0.9,
        em_passes=[block_on("date_of_birth"), block_on("postcode")],
    )


def splink_people(tables: Tables) -> SplinkSetup:
    """Adapt the FEBRL3 model to the table of people.py.

    Blocking on one name alone would give billions of pairs in a million rows, so names are blocked
    with a second column, as in Splink's larger examples.
    """
    from splink import block_on
    from splink import comparison_library as library

    tables = [
        table.assign(full_name=table.given_name + " " + table.surname).assign(
            # The parts of an address agree together. Compared apart they would count three
            # times, and join the members of a household.
            address=table.street.str.cat(table[["city", "postcode"]], sep=" ", na_rep="")
        )
        for table in tables
    ]
    personal = [
        ["email"],
        *(["given_name", name] for name in ["surname", "postcode"]),
        *(["birth_date", name] for name in ["given_name", "surname", "city", "postcode"]),
    ]
    # A shared surname, address and phone outweigh all else in the model, so the members of a
    # household must be kept apart by the blocking.
    one_person = (
        "(jaro_winkler_similarity(l.given_name, r.given_name) >= 0.88"
        " or damerau_levenshtein(l.birth_date, r.birth_date) <= 1)"
    )
    of_household = [
        "l.phone = r.phone",
        "l.street = r.street and l.city = r.city",
        "l.surname = r.surname and l.postcode = r.postcode",
    ]
    return SplinkSetup(
        tables,
        comparisons=[
            library.ForenameSurnameComparison(
                "given_name", "surname", forename_surname_concat_col_name="full_name"
            ),
            library.LevenshteinAtThresholds("birth_date", [1, 2]),
            library.JaroAtThresholds("address", [0.95, 0.8]),
            library.LevenshteinAtThresholds("phone", 2),
            library.EmailComparison("email"),
        ],
        blocking=[
            *(block_on(*key) for key in personal),
            *(f"{rule} and {one_person}" for rule in of_household),
        ],
        sure_matches=[block_on("email", "birth_date"), *same_name_and("birth_date")],
        sure_recall=0.6,
        em_passes=[block_on("birth_date"), block_on("given_name", "surname")],
    )


def same_name_and(column: str) -> list[Any]:
    from splink import block_on

    swapped = "l.given_name = r.surname and l.surname = r.given_name"
    return [block_on("given_name", "surname", column), f"{swapped} and l.{column} = r.{column}"]


def by_frequency(comparison: Any) -> Any:
    return comparison.configure(term_frequency_adjustments=True)


def splink_products(tables: Tables) -> SplinkSetup:
    """Compare products by the words of their names, their model numbers and their prices."""
    from splink import block_on
    from splink import comparison_level_library as levels
    from splink import comparison_library as library

    title = "name" if "name" in tables[0] else "title"
    tables = with_words(tables, title)
    for table in tables:
        table["price"] = pd.to_numeric(table.price)
        table["codes"] = [
            [word for word in words_in(text) if len(word) >= 4 and re.search(r"\d", word)] or None
            for text in table[title]
        ]
    near = [levels.PercentageDifferenceLevel("price", share) for share in [0.1, 0.3, 0.6]]
    comparisons = [
        word_comparison(title),
        library.ArrayIntersectAtSizes("codes", 1),
        library.CustomComparison([levels.NullLevel("price"), *near, levels.ElseLevel()], "price"),
    ]
    if "description" in tables[0]:
        tables = with_words(tables, "description")
        comparisons.append(word_comparison("description", [0.4, 0.25, 0.15, 0.05]))
    if "manufacturer" in tables[0]:
        comparisons.append(library.JaroWinklerAtThresholds("manufacturer", 0.85))
    return SplinkSetup(
        tables,
        comparisons,
        blocking=[block_on(key, arrays_to_explode=[key]) for key in [f"{title}_rare", "codes"]],
        sure_matches=[
            f"l.{title}_rarest = r.{title}_rarest and {word_cosine(title, '{1}.{0}')} >= 0.6"
        ],
        sure_recall=0.5,
        em_passes=[block_on(f"{title}_rarest")],
    )


def splink_papers(tables: Tables) -> SplinkSetup:
    """Compare papers by the words of their titles and authors, and by year."""
    from splink import block_on
    from splink import comparison_library as library

    # The venue is left out because the two sources never spell it alike.
    return SplinkSetup(
        with_words(with_words(tables, "title"), "authors"),
        comparisons=[
            word_comparison("title"),
            word_comparison("authors"),
            by_frequency(library.ExactMatch("year")),
        ],
        blocking=[
            block_on("title"),
            block_on("title_rare", arrays_to_explode=["title_rare"]),
            block_on("authors_rarest", "year"),
        ],
        sure_matches=[block_on("title", "year")],
        sure_recall=0.9,
        em_passes=[block_on("title"), block_on("authors")],
    )


def words_in(text: Any) -> list[str]:
    """Split into distinct words. Hyphens are dropped, since shops differ on them in codes."""
    if not isinstance(text, str):
        return []
    return sorted(set(re.findall(r"\w+", text.lower().replace("-", ""))))


def with_words(tables: Tables, column: str) -> Tables:
    """Add the columns that `word_comparison` reads, and the rarest words, to block on.

    Splink adjusts for the frequency of whole values only, so words are weighted here by their
    inverse document frequency.
    """
    rows_of = [[words_in(text) for text in table[column]] for table in tables]
    counts = Counter(word for rows in rows_of for row in rows for word in row)
    shared = set.intersection(*(set(itertools.chain(*rows)) for rows in rows_of))
    n_rows = sum(map(len, tables))
    # A tiny offset makes each weight stand for its word, so that SQL can intersect and add them.
    weight = {
        word: math.log(n_rows / count) + 1e-9 * number
        for number, (word, count) in enumerate(counts.items())
    }
    result = []
    for table, rows in zip(tables, rows_of, strict=True):
        rare = [sorted(shared.intersection(row), key=weight.get, reverse=True) for row in rows]
        derived = {
            f"{column}_weights": [[weight[word] for word in row] or None for row in rows],
            f"{column}_rare": [row[:4] or None for row in rare],
            f"{column}_rarest": [row[0] if row else None for row in rare],
        }
        result.append(table.assign(**derived))
    return result


def word_cosine(column: str, form: str = "{0}_{1}") -> str:
    """Write the cosine of two sets of words in SQL. ``form`` joins a column to its side."""
    left, right = (form.format(f"{column}_weights", side) for side in "lr")
    common = f"coalesce(list_sum(list_intersect({left}, {right})), 0)"
    return f"{common} / sqrt(list_sum({left}) * list_sum({right}))"


def word_comparison(column: str, thresholds: list[float] | None = None) -> Any:
    from splink import comparison_level_library as levels
    from splink import comparison_library as library

    alike = [
        levels.CustomLevel(f"{word_cosine(column)} >= {threshold}")
        for threshold in thresholds or [0.9, 0.75, 0.6, 0.5, 0.4, 0.3, 0.2]
    ]
    blank = levels.NullLevel(f"{column}_weights")
    return library.CustomComparison([blank, *alike, levels.ElseLevel()], column)


def run_splink(tables: Tables, options: argparse.Namespace) -> pd.DataFrame:
    """Train without labels, predict and cluster."""
    import duckdb
    import pyarrow
    from splink import DuckDBAPI, Linker, SettingsCreator

    setup = SPLINK_SETUPS[kind_of(tables)](tables)
    database = DuckDBAPI(duckdb.connect(config={"threads": THREADS}))
    sides = ["table_a", "table_b"][: len(tables)]
    registered = [
        database.register(pyarrow.Table.from_pandas(table), dataset_display_name=side)
        for table, side in zip(setup.tables, sides, strict=True)
    ]
    settings = SettingsCreator(
        link_type="dedupe_only" if len(tables) == 1 else "link_only",
        unique_id_column_name="id",
        comparisons=setup.comparisons,
        blocking_rules_to_generate_predictions=setup.blocking,
        retain_matching_columns=False,  # as its performance guide advises
    )
    linker = Linker(registered, settings, log_level=logging.ERROR)
    training = linker.training
    training.estimate_probability_two_random_records_match(setup.sure_matches, setup.sure_recall)
    training.estimate_u_using_random_sampling(max_pairs=1e6)
    for rule in setup.em_passes:
        # Also from that guide: EM then iterates over patterns of agreement, not over pairs.
        training.estimate_parameters_using_expectation_maximisation(
            rule, estimate_without_term_frequencies=True
        )
    pairs = linker.inference.predict(threshold_match_probability=options.threshold)

    if len(tables) == 1:
        clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(
            pairs, options.threshold
        )
        return clusters.as_duckdbpyrelation().select("id, cluster_id as entity").df()
    clusters = linker.clustering.cluster_using_single_best_links(pairs, sides, options.threshold)
    members = clusters.as_duckdbpyrelation().select("id, cluster_id, source_dataset").df()
    links = members.pivot(index="cluster_id", columns="source_dataset", values="id")
    return links.reindex(columns=sides).dropna().set_axis(["left", "right"], axis=1)


def dedupe_variables(tables: Tables) -> list[Any]:
    """Declare each column as dedupe's examples do; its linking example is on Abt-Buy."""
    from dedupe import variables

    rows = pd.concat(tables)
    declared = []
    for name in rows.columns.drop(["id", "venue"], errors="ignore"):  # as for Splink
        blanks = {"has_missing": bool(rows[name].isna().any())}
        if name in {"name", "title", "authors", "description"}:
            declared.append(variables.Text(name, corpus=rows[name].dropna(), **blanks))
        if name == "price":
            declared.append(variables.Price(name, **blanks))
        elif name in {"year", "state"}:
            # As strings, columns of few values fill gigabytes with pairs while it learns to block.
            declared.append(variables.Exact(name, **blanks))
        elif name in DEDUPE_SHORT_STRINGS:
            declared.append(variables.ShortString(name, **blanks))
        elif name != "description":
            declared.append(variables.String(name, **blanks))
    return declared


def dedupe_records(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Clean the cells as dedupe's examples do, with None for a blank."""

    def clean(name: str, cell: Any) -> Any:
        if not isinstance(cell, str):
            return None
        if name == "price":
            return float(cell) or None
        return " ".join(re.sub("[/:]", " ", re.sub("[-',]", "", cell.lower())).split()) or None

    return {
        row["id"]: {name: clean(name, cell) for name, cell in row.items()} | {"id": row["id"]}
        for row in table.to_dict("records")
    }


def read_oracle(path: Path) -> Callable[[str, str], bool]:
    """Read id,entity or a list of matches, as a function that says if two ids match."""
    truth = read_table(path)
    known = list(zip(truth.iloc[:, 0], truth.iloc[:, 1], strict=True))
    if "entity" in truth:
        entity = dict(known)
        return lambda left, right: entity[left] == entity[right]
    matches = set(known)
    return lambda left, right: (left, right) in matches


def run_dedupe(tables: Tables, options: argparse.Namespace) -> pd.DataFrame:
    """Train on the given pairs, or on the answers to its own questions, and link."""
    import dedupe

    data = [dedupe_records(table) for table in tables]
    matcher_class = dedupe.Dedupe if len(data) == 1 else dedupe.RecordLink
    matcher = matcher_class(dedupe_variables(tables), num_cores=THREADS, in_memory=True)

    def mark(pairs: list[tuple[Any, Any]], same: list[bool]) -> None:
        labelled = {"match": [], "distinct": []}
        for pair, is_match in zip(pairs, same, strict=True):
            labelled["match" if is_match else "distinct"].append(pair)
        matcher.mark_pairs(labelled)

    if options.pairs:
        # They go in first, or dedupe would not index their records.
        rows = read_table(options.pairs).to_numpy()
        mark([(data[0][row[0]], data[-1][row[1]]) for row in rows], list(rows[:, 2] == "1"))
        matcher.prepare_training(*data)
    else:
        is_match = read_oracle(options.truth)
        matcher.prepare_training(*data)
        with contextlib.suppress(IndexError):  # raised when it has nothing left to ask
            for _ in range(QUESTIONS):
                asked = matcher.uncertain_pairs()
                mark(asked, [is_match(left["id"], right["id"]) for left, right in asked])
    matcher.train()

    if len(data) == 1:
        clusters = matcher.partition(*data, options.threshold)
        rows = [(key, entity) for entity, (keys, _) in enumerate(clusters) for key in keys]
        return pd.DataFrame(rows, columns=["id", "entity"])
    links = matcher.join(*data, options.threshold)
    return pd.DataFrame([tuple(pair) for pair, _ in links], columns=["left", "right"])


# Each setup is named by a column that only its tables have.
SPLINK_SETUPS = {
    "soc_sec_id": splink_febrl,
    "birth_date": splink_people,
    "price": splink_products,
    "authors": splink_papers,
}
# dedupe builds no search index for these, which saves it time.
DEDUPE_SHORT_STRINGS = {
    "street_number",
    "postcode",
    "date_of_birth",
    "soc_sec_id",
    "birth_date",
    "phone",
}
PEERS = {"splink": run_splink, "dedupe": run_dedupe}
IMPORTS = {
    "splink": ["splink.backends.duckdb", "splink.comparison_library", "pyarrow"],
    "dedupe": ["dedupe"],
}


def kind_of(tables: Tables) -> str:
    for column in SPLINK_SETUPS:
        if column in tables[0]:
            return column
    raise SystemExit(f"Splink has a setup only for tables with one of {list(SPLINK_SETUPS)}.")


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument("--pairs", type=Path, help="left id, right id and 1 or 0, under a header")
    labels.add_argument("--truth", type=Path, help=f"answers {QUESTIONS} of dedupe's questions")
    parser.add_argument("--threshold", type=float, help="the least probability of a link")
    options = parser.parse_args()
    if (options.peer == "dedupe") != bool(options.pairs or options.truth):
        parser.error("dedupe needs --pairs or --truth, and splink takes neither.")
    return options


def main() -> None:
    options = parse_options()
    os.environ["LOKY_MAX_CPU_COUNT"] = str(THREADS)  # dedupe's grid search takes every core
    for module in IMPORTS[options.peer]:
        importlib.import_module(module)
    names = ["table"] if (options.folder / "table.csv").exists() else ["tableA", "tableB"]
    if options.threshold is None:
        options.threshold = 0.5 if len(names) == 1 else ONE_TO_ONE_THRESHOLDS[options.peer]

    start = time.perf_counter()
    tables = [read_table(options.folder / f"{name}.csv") for name in names]
    result = PEERS[options.peer](tables, options)
    seconds = time.perf_counter() - start

    result.to_csv(options.output, index=False)
    print(json.dumps({"seconds": seconds, "peak_bytes": process_bytes("VmHWM")}))


if __name__ == "__main__":
    main()
