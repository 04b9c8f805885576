"""Whole jobs through `Linker`, on invented records whose matches are known."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, precision_recall_fscore_support

from marginlearn import Linker, Model
from marginlearn._base.errors import InputError
from marginlearn.linking import _records, _sample

from samples import catalogues, customers, f1_of, invented_words, link_set, mistyped

SHOP, SUPPLIER, MATCHES = catalogues()
PEOPLE, PERSON = customers()


@pytest.fixture(scope="module")
def fitted():
    return Linker().fit(SHOP, SUPPLIER, id="sku")


@pytest.fixture
def linker(fitted):
    return copy.copy(fitted)


@pytest.fixture(scope="module")
def deduplicator():
    return Linker().fit(PEOPLE)


def answered(pairs, matches=MATCHES):
    return [(a, b, (a, b) in matches) for a, b in zip(pairs["left"], pairs["right"], strict=True)]


def editions(n=150):
    """Return titles that each come in two editions, of which only the plain one is a match."""
    random = np.random.default_rng(0)
    titles = [" ".join(invented_words(random, 3)) for _ in range(n)]
    right = [f"{title} {word}" for title in titles for word in ("boxed", "upgrade")]
    return {"title": titles}, {"title": right}, {(each, 2 * each) for each in range(n)}


def test_two_tables_are_linked_without_labels(linker):
    links = linker.link()
    assert links.columns.tolist() == ["left", "right", "probability"]
    assert link_set(links) == MATCHES
    assert links["probability"].between(links.attrs["threshold"], 1).all()


@pytest.mark.parametrize("shared", [0.1, 0])
def test_few_matches_among_many_near_misses_are_found_and_none_are_invented(shared):
    shop, supplier, matches = catalogues(400, shared)
    assert len(link_set(Linker().fit(shop, supplier, id="sku").link()) ^ matches) <= 2


def test_unrelated_people_are_not_linked():
    table = customers(300, 0)[0]
    assert Linker().fit(table[:150], table[150:]).link().empty
    assert Linker().fit(table).link()["entity"].is_unique


def test_a_record_may_have_many_matches():
    links = Linker().fit(PEOPLE[:150], PEOPLE[150:]).link()
    assert f1_of(link_set(links), set(zip(PERSON[150:], range(60), strict=True))) > 0.98


def test_duplicates_in_one_table_become_entities(deduplicator):
    found = deduplicator.link()
    assert found.columns.tolist() == ["id", "entity", "probability"]
    assert found["id"].tolist() == [*range(len(PEOPLE))]
    assert found["entity"].tolist() == PERSON.tolist()
    assert (found["probability"] > 0.5).all()


@pytest.mark.parametrize(
    ("letters", "length"),
    [
        ("бвгджзклмнпфцчшыэюя", 6),
        ([*map(chr, range(0x4E00, 0x4F00))], 3),
        ("कखगचजटडतदनपबमरलवसह", 5),
    ],
)
def test_any_script_is_linked(letters, length):
    table, person = customers(letters=letters, length=length)
    found = Linker().fit(table.drop(columns="phone")).link()
    assert adjusted_rand_score(person, found["entity"]) > 0.95


def test_values_in_the_wrong_columns_still_count():
    left, right = PEOPLE[:100], PEOPLE[50:150].copy()
    right[["given", "family"]] = right[["family", "given"]].to_numpy()
    right = right.assign(street=right["street"] + " " + right["city"], city="")
    assert link_set(Linker().fit(left, right).link()) == {(n + 50, n) for n in range(50)}


def test_columns_are_paired_by_name_in_any_case_and_order_or_by_match(linker):
    respelt = SUPPLIER[["name", "price", "sku"]].rename(columns=str.upper)
    assert Linker().fit(SHOP, respelt, id="sku").link().equals(linker.link())
    match = {"name": "title", "sku": "code"}
    renamed = Linker().fit(SHOP, SUPPLIER.rename(columns=match), id="sku", match=match)
    assert renamed.link().equals(linker.link())


def test_an_unpaired_column_counts_in_the_whole_record():
    left = {"kind": ["tv", "tv", "tv"], "model": ["ax100", "bq250", "cz930"]}
    right = {"kind": ["tv", "tv", "tv"], "code": ["cz930", "ax100", "bq250"]}
    assert link_set(Linker().fit(left, right).link()) == {(0, 1), (1, 2), (2, 0)}


def test_each_field_is_compared_as_what_it_holds():
    table = PEOPLE.assign(price=np.arange(210) / 7, plate=[f"ab-{n}x" for n in range(210)])
    table.loc[3, ["born", "phone", "price"]] = "unknown", "ask", np.nan
    kinds = {each["left"]: each["kind"] for each in Linker().fit(table).info()["fields"]}
    expected = {"born": "date", "phone": "number", "price": "amount", "plate": "code"}
    assert kinds == dict.fromkeys(PEOPLE, "text") | expected


def test_other_spellings_of_dates_numbers_and_blanks_change_nothing():
    table = PEOPLE.assign(paid=1000.5 + 7 * PERSON)
    left, right = table[:150], table[150:]
    respelt = right.assign(
        born=pd.to_datetime(right["born"]).dt.strftime("%d/%m/%Y"),
        paid=right["paid"].map("${:,.2f}".format),
    ).replace("", "N/A")
    typed = left.assign(born=pd.to_datetime(left["born"]), phone=left["phone"].astype(int))
    plain = Linker().fit(left, right).link()
    assert Linker().fit(pl.from_pandas(typed), respelt).link().equals(plain)


@pytest.mark.parametrize(
    "dates",
    [
        ["03/09/1984", "11/02/1950", "07/05/1975"],
        ["09/03/84", "02/11/50", "05/07/75"],
        ["9-Mar-84", "2-Nov-50", "5-Jul-75"],
        ["09MAR1984", "02NOV1950", "05JUL1975"],
        [9031984, 2111950, 5071975],
        [19840309, 19501102, 19750705],
        [30750, 18569, 27580],
    ],
)
def test_dates_are_read_in_the_way_that_agrees_with_the_other_table(dates):
    table = pd.DataFrame(
        {"name": ["Ann Lee", "Bo Wu", "Cy Ng"], "born": ["1984-03-09", "1950-11-02", "1975-07-05"]}
    )
    plain = Linker().fit(table, table).link()
    assert len(plain) == 3
    assert Linker().fit(table, table.assign(born=dates)).link().equals(plain)
    assert Linker().fit(table.assign(born=dates), table).link().equals(plain)


def test_dates_that_cannot_be_read_are_pointed_out_and_veto_nothing():
    with pytest.warns(
        UserWarning, match="'born' of the right table is compared with dates, but 'soon'"
    ):
        assert len(Linker().fit(PEOPLE[:50], PEOPLE[:50].assign(born="soon")).link()) == 50


def test_dates_that_differ_between_matches_veto_nothing():
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).integers(1500, size=(2, 210))
    table = PEOPLE.drop(columns="born").assign(created=days[0], updated=days[1])
    assert adjusted_rand_score(PERSON, Linker().fit(table).link()["entity"]) > 0.98
    links = link_set(Linker().fit(table[:150], table[150:]).link())
    assert f1_of(links, set(zip(PERSON[150:], range(60), strict=True))) > 0.98


def test_a_shared_birthday_is_no_match():
    table = customers(1200, 0)[0][["given", "family", "born"]]
    assert len(set(table["born"][:600]) & set(table["born"][600:])) > 10
    assert Linker().fit(table[:600], table[600:]).link().empty


def test_households_and_volumes_are_told_from_duplicates():
    homes = PEOPLE[:100].drop(columns="born")
    people = pd.concat([homes, homes.assign(given=np.roll(homes["given"], 1)), homes[:10]])
    books = [
        f"{a} {b} volume {n}" for a, b in homes[["family", "street"]].to_numpy() for n in (1, 2)
    ]
    for table in (people, pd.DataFrame({"title": books + books[:10]})):
        truth = pd.factorize(table.apply(tuple, axis=1))[0]
        assert adjusted_rand_score(truth, Linker().fit(table).link()["entity"]) > 0.9


def test_rows_that_hold_only_a_city_do_not_merge_the_full_ones():
    table = customers(600, 0)[0][["family", "street", "city"]]
    table["city"] = invented_words(np.random.default_rng(1), 30) * 20
    table.loc[:99, ["family", "street"]] = ""
    assert Linker().fit(table).link()["entity"][100:].nunique() > 495


def test_a_space_more_or_less_changes_nothing():
    names = ["Wal Mart", "김 민준", "สมชาย ใจดี", "De Souza"]
    links = (
        Linker().fit({"name": names}, {"name": [each.replace(" ", "") for each in names]}).link()
    )
    assert link_set(links) == {(n, n) for n in range(4)}


def test_a_column_of_row_numbers_is_left_out_but_a_shared_key_is_compared(linker):
    shop, supplier = (each.drop(columns="sku") for each in (SHOP, SUPPLIER))
    with pytest.warns(UserWarning, match="Left out 'id'.* id='id'"):
        numbered = Linker().fit(*(each.reset_index(names="id") for each in (shop, supplier)))
    assert numbered.link().equals(Linker().fit(shop, supplier).link())
    keys = [f"x{n * 7919}" for n in range(20)]
    links = Linker().fit({"tax_id": keys}, {"tax_id": keys[::-1]}).link()
    assert link_set(links) == {(n, 19 - n) for n in range(20)}


def test_blank_and_nearly_blank_rows_are_not_duplicates_of_each_other():
    blank = pd.DataFrame("", range(12), PEOPLE.columns)
    table = pd.concat([PEOPLE, blank, blank.assign(city=PEOPLE["city"][0])])
    assert Linker().fit(table).link()["entity"][210:].is_unique


def test_thousands_of_equal_records_are_one_entity_and_give_few_links():
    table = pd.concat([PEOPLE[:50], PEOPLE.iloc[[60] * 3000]])
    assert np.bincount(Linker().fit(table).link()["entity"]).tolist() == [1] * 50 + [3000]
    both = Linker().fit(table, table)
    with pytest.warns(UserWarning, match="repeat some record"):
        assert len(both.link()) == 50 + 10 * 3000
    assert len(both.link(one_to_one=True)) == 3050


def test_an_entity_of_far_more_records_than_candidates_is_not_split():
    random, table = np.random.default_rng(0), customers(600, 200)[0]
    copies = table.iloc[[300] * 60].reset_index(drop=True)
    for row, name in enumerate(["given", "family", "street", "phone"] * 15):
        copies.loc[row, name] = mistyped(random, copies.loc[row, name])
    assert len(copies.drop_duplicates()) > 30
    found = Linker().fit(pd.concat([table, copies])).link()["entity"]
    assert found[found == found[300]].index.tolist() == [300, *range(800, 860)]


@pytest.mark.parametrize("sizes", [(1, 1), (1, 3), (3, 1), (1,), (2,)])
def test_the_smallest_tables_work(sizes):
    found = Linker().fit(*(PEOPLE[:n] for n in sizes)).link(explain=True)
    if len(sizes) == 2:
        assert link_set(found) == {(0, 0)}
    else:
        assert found["entity"].is_unique


def test_labels_teach_what_the_records_cannot_tell():
    left, right, matches = editions()
    linker = Linker().fit(left, right)
    pairs = [(n, 2 * n + k, 1 - k) for n in range(150) for k in (0, 1)]
    assert linker.evaluate(pairs[60:])["f1"] < 0.8
    assert linker.learn(pairs[:60]).evaluate(pairs[60:])["f1"] == 1
    assert link_set(linker.link()) == matches


def test_asked_pairs_teach_more_than_random_candidates():
    left, right, matches = editions()
    linker = Linker().fit(left, right)
    asked, drawn = linker.ask(20), linker.link(threshold=0).sample(20, random_state=0)
    scores = [
        f1_of(link_set(linker.learn(answered(p, matches)).link()), matches) for p in (asked, drawn)
    ]
    assert scores[0] > max(0.95, scores[1] + 0.05)


def test_questions_show_both_records_and_are_not_asked_twice(linker):
    first = linker.ask(6)
    assert first.columns.tolist()[:5] == ["left", "right", "same", "left_price", "right_price"]
    assert first["left_name"].tolist() == SHOP.set_index("sku")["name"][first["left"]].tolist()
    first.loc[:2, "same"] = [same for *_, same in answered(first[:3])]
    assert not link_set(linker.learn(first).ask(10_000)) & link_set(first)
    assert linker.info()["n_pairs"] == 3


@pytest.mark.parametrize("n_others", [0, 1])
def test_labels_that_are_all_or_nearly_all_matches_do_not_link_everything(linker, n_others):
    pairs = [(*each, 1) for each in sorted(MATCHES)[:40]] + [("s0", "p51", 0)] * n_others
    assert link_set(linker.learn(pairs).link()) == MATCHES


def test_labels_are_obeyed_in_the_links_and_never_in_the_score(linker):
    true, false = min(MATCHES), (SHOP["sku"][5], SUPPLIER["sku"][5])
    assert false not in MATCHES
    linker.learn(wrong := [(*true, 0), (*false, 1)])
    for one_to_one in (False, True):
        links = linker.link(one_to_one=one_to_one).set_index(["left", "right"])["probability"]
        assert true not in links
        assert links[false] == 1
    assert links.index.get_level_values(0).is_unique
    assert links.index.get_level_values(1).is_unique
    with pytest.warns(UserWarning, match="2 test pairs of 2 had labels"):
        assert linker.evaluate(wrong)["f1"] == 0
    assert linker.score_pairs(wrong).round().tolist() == [1, 0]


def test_labels_are_obeyed_in_the_entities_even_between_equal_rows():
    table, copy_of = pd.concat([PEOPLE, PEOPLE[120:121]]), PERSON[150]
    pairs = [(100, 101, 1), (copy_of, 150, 0), (120, 210, 0)]
    entity = Linker().fit(table, pairs=pairs).link()["entity"]
    assert [entity[a] == entity[b] for a, b, _ in pairs] == [True, False, False]


def test_scores_on_test_pairs_are_scikit_learns(linker):
    test, links = answered(linker.link(threshold=0)), link_set(linker.link(threshold=1e-3))
    truth, found = [same for *_, same in test], [(a, b) in links for a, b, _ in test]
    expected = precision_recall_fscore_support(truth, found, average="binary")[:3]
    assert expected[0] < 1
    assert [*linker.evaluate(test, threshold=1e-3).values()] == pytest.approx(expected)


def test_a_test_of_matches_alone_counts_other_links_of_their_records_as_wrong(linker, deduplicator):
    test = sorted(MATCHES)[:30]
    named = {each for pair in test for each in pair}
    links = [pair for pair in link_set(linker.link(threshold=0)) if named.intersection(pair)]
    assert linker.evaluate(test, threshold=0)["precision"] == pytest.approx(30 / len(links))
    rows = np.flatnonzero(np.bincount(PERSON).argmax() == PERSON)
    precision = deduplicator.evaluate([tuple(rows[:2])])["precision"]
    assert precision == pytest.approx(1 / (2 * len(rows) - 3))


def test_a_list_of_entities_is_a_test_of_all_its_pairs(deduplicator):
    truth = pd.DataFrame({"id": range(210), "entity": np.where(PERSON == 101, 100, PERSON)})
    n_pairs = deduplicator.link().attrs["n_links"]
    scores = deduplicator.evaluate(truth)
    assert (scores["precision"], scores["recall"]) == (1, n_pairs / (n_pairs + 1))
    with pytest.raises(InputError, match="serves only as a test"):
        Linker().fit(PEOPLE, pairs=truth)


def test_labels_outlive_a_change_of_tables_only_for_unchanged_records(linker):
    (a, b), (c, d) = sorted(MATCHES)[:2]
    linker.learn([*answered(linker.link(threshold=0)[100:400]), (a, b, 0), (c, d, 0)])
    changed = SHOP.assign(price=SHOP["price"] + (SHOP["sku"] == c))[::-1]
    links = link_set(linker.link(changed, SUPPLIER))
    assert ((a, b) in links, (c, d) in links) == (False, True)


def test_ids_and_pairs_come_in_the_forms_that_python_holds(linker):
    indexed = Linker().fit(SHOP.set_index("sku"), SUPPLIER.set_index("sku"), id="sku")
    assert indexed.link().equals(linker.link())
    pairs = sorted(MATCHES)[:4]
    frames = [pl.DataFrame(each, ["a", "b"], orient="row") for each in (pairs[:2], pairs[2:])]
    for given in (frames, pd.MultiIndex.from_tuples(pairs), np.array(pairs)):
        assert linker.learn(given).info()["n_matches"] == 4


def test_any_pair_is_scored_in_the_order_given(linker, deduplicator):
    links = linker.link()[::-1]
    assert linker.score_pairs(links[["left", "right"]]).tolist() == links["probability"].tolist()
    forth, back, far = deduplicator.score_pairs(
        [(PERSON[150], 150), (150, PERSON[150]), (100, 101)]
    )
    assert forth == back > 0.9 > 0.01 > far


def test_the_parts_add_up_to_the_log_odds_and_blame_the_field_that_differs(linker):
    links = linker.learn(answered(linker.ask(30))).link(explain=True, threshold=0.01)
    links = links[links["probability"] < 1]
    assert links.columns.tolist()[3:] == ["part_price", "part_name", "rivals", "base"]
    np.testing.assert_allclose(
        expit(links.iloc[:, 3:].sum(axis=1)), links["probability"], atol=1e-6
    )
    moved = PEOPLE[:1].assign(street="elsewhere")
    parts = Linker().fit(PEOPLE[:150], moved).link(explain=True).filter(like="part_").iloc[0]
    assert parts.index[parts < 0].tolist() == ["part_street"]


def test_an_entitys_explanation_names_the_row_that_it_is_about(deduplicator):
    found = deduplicator.link(explain=True)[150:]
    assert (PERSON[found["nearest"].astype(int)] == PERSON[150:]).all()
    np.testing.assert_allclose(
        expit(found.iloc[:, 4:].sum(axis=1)), found["probability"], atol=1e-6
    )


def test_a_saved_or_pickled_linker_gives_the_same_links(linker, deduplicator, tmp_path):
    for each in (linker.learn(answered(linker.ask(30))), deduplicator):
        each.save(tmp_path / "f")
        for other in (Linker.load(tmp_path / "f"), pickle.loads(pickle.dumps(each))):
            pd.testing.assert_frame_equal(other.link(explain=True), each.link(explain=True))
            assert other.ask(3).equals(each.ask(3))


def test_a_file_of_format_1_gives_the_links_that_it_did():
    folder = Path(__file__).parent / "formats"
    links = Linker.load(folder / "1.linker").link(threshold=0)
    pd.testing.assert_frame_equal(links, pd.read_csv(folder / "1.csv"), rtol=1e-3, atol=0)


def test_what_was_learned_holds_for_new_tables_however_small():
    left, right, _ = editions()
    pairs = [(n, 2 * n + k, 1 - k) for n in range(40) for k in (0, 1)]
    linker = Linker().fit({"title": left["title"][:100]}, {"title": right["title"][:200]}, pairs)
    links = linker.link({"TITLE": left["title"][100:103]}, {"title": right["title"][200:206]})
    assert link_set(links) == {(0, 0), (1, 2), (2, 4)}
    assert link_set(linker.link({"title": left["title"][70:71]})) == {(0, 140)}


def test_a_linker_fitted_where_all_records_match_invents_no_links_where_none_do():
    linker = Linker().fit(*catalogues(300, 1)[:2], id="sku")
    assert len(linker.link(*catalogues(300, 0, seed=1)[:2])) <= 2


def test_a_sample_of_the_candidates_and_any_threads_give_the_same_links(monkeypatch, tmp_path):
    monkeypatch.setattr(_sample, "_MOST_PAIRS", 700)
    monkeypatch.setattr("marginlearn.linking._scores.BLOCK_PAIRS", 300)
    monkeypatch.setattr("marginlearn.linking._graph._BLOCK_RECORDS", 50)
    pairs = [(*min(MATCHES), 1), ("s0", "p51", 0)]
    one, two = (Linker().fit(SHOP, SUPPLIER, pairs, id="sku", jobs=n).link() for n in (1, 2))
    assert one.equals(two)
    assert f1_of(link_set(one), MATCHES) > 0.98
    monkeypatch.setattr(_sample, "_MOST_PAIRS", 6000)
    (screened := Linker().fit(PEOPLE)).save(tmp_path / "f")
    assert (screened._state.scores(None).probabilities == 0).mean() > 0.5
    assert adjusted_rand_score(PERSON, screened.link()["entity"]) > 0.98
    assert (screened.score_pairs([(0, n) for n in range(1, 150)]) > 0).all()
    assert Linker.load(tmp_path / "f").link().equals(screened.link())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": [("s0", "nobody", 1)]}, "'nobody' in row 0 .* not among those of the right"),
        ({"pairs": [("s0", "p0", 1), ("s0", "p0", 0)]}, "'s0', 'p0' in row 1 .* both as the same"),
        ({"pairs": [("s0", "p0", "maybe")]}, "'maybe' in row 0 .* neither same nor different"),
        ({"pairs": [("s0", "p0", 1, 1)]}, "give pairs as just three"),
        ({"left": pd.concat([SHOP, SHOP[:1]])}, "'s0' comes again .* of the left table"),
        ({"right": SUPPLIER[:0]}, "has no rows"),
        ({"right": SUPPLIER.set_axis(["sku", "a", "b"], axis=1)}, "no column in common.*match="),
        ({"right": SUPPLIER.drop(columns="sku")}, "the right table has no column 'sku'"),
        ({"right": SUPPLIER.assign(name="", price=None)}, "No column .* has values to compare"),
        ({"right": np.eye(3)}, "no named columns"),
        ({"match": {"name": "nmae"}}, "Did you mean 'name'"),
        ({"match": {"name": "name", "price": "name"}}, "names a column twice"),
        ({"match": {"name": "name"}, "right": None}, "columns of two tables"),
        ({"ignore": "colour"}, "No table has a column 'colour'"),
        ({"jobs": 0}, "number of jobs"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Linker().fit(**{"left": SHOP, "right": SUPPLIER, "id": "sku"} | arguments)


def test_pairs_that_contradict_each_other_through_a_third_record_are_refused():
    with pytest.raises(InputError, match=r"'1', '3' in row 2 .* joined by other pairs"):
        Linker().fit(PEOPLE, pairs=[(1, 2, 1), (3, 2, 1), (3, 1, 0)])


def test_mistakes_after_the_fit_are_named(linker, deduplicator, tmp_path):
    linker.save(tmp_path / "f")
    for call, message in [
        (lambda: linker.link(threshold=50), "from 0 to 1"),
        (lambda: linker.ask(0), "at least 1"),
        (lambda: linker.evaluate([]), "no labelled pair"),
        (lambda: linker.link(SHOP.drop(columns="name")), "lacks 'name'"),
        (lambda: deduplicator.link(one_to_one=True), "needs two tables"),
        (lambda: deduplicator.link(PEOPLE, PEOPLE), "duplicates in one table"),
        (
            lambda: Model.load(tmp_path / "f"),
            "is a marginlearn linker, and not a marginlearn model",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(NotFittedError):
        Linker().link()


@pytest.mark.parametrize("limit", ["MOST_RECORDS", "MOST_CHARACTERS", "MOST_COLUMNS"])
def test_tables_past_a_limit_are_refused(limit, monkeypatch):
    monkeypatch.setattr(_records, limit, 5)
    with pytest.raises(InputError, match="the limit is 5"):
        Linker().fit(PEOPLE)


@pytest.mark.slow
def test_linking_does_not_wait_for_scikit_learn_to_be_imported():
    program = (
        "import sys, marginlearn as m; m.Linker().fit({'a': ['x']}).link(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "marginlearn.linking" in modules
    assert not {"sklearn", "matplotlib", "scipy.stats"}.intersection(modules)
