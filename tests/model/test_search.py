import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

from marginlearn import Model
from marginlearn._base.errors import InputError

from samples import blobs, fruit, made_up_words, shop

DOCUMENTS, CLICKS = shop()


def fit(documents=DOCUMENTS, method="auto", **options):
    return Model(method, "tfidf").fit(documents, **options)


@pytest.fixture(scope="module")
def plain():
    return fit()


@pytest.fixture(scope="module")
def learned():
    return fit(method="query-adapter", relevant=CLICKS, test=shop(seed=1)[1])


def test_a_file_of_one_text_a_line_is_enough(run, tmp_path):
    (tmp_path / "notes.txt").write_text("\n".join(DOCUMENTS["text"]))
    fitted = run("fit", "notes.txt", "--encoder", "tfidf", "-o", "m")
    assert fitted.err == "Warning: Read each line of notes.txt as one text.\n"
    assert fitted.out.count("no supervision") == 1
    found = run("search", "m", "--query", DOCUMENTS["text"][7][:6], "-k", 1, "--show", "text")
    assert found.out.splitlines()[1].split(",")[2::3] == ["7", DOCUMENTS["text"][7]]
    assert "use search, audit or cluster" in run("predict", "m", "notes.txt").err


def test_rows_whose_label_is_blank_are_searched_and_never_predicted_from():
    table = fruit().assign(kind=lambda f: pd.array(f.index % 3).astype("Int64"))
    table.loc[:9, "kind"] = None
    model = Model("none").fit(table, "kind")
    found = model.search(table[8:12], k=1)
    assert found["id"].tolist() == [8, 9, 10, 11]
    assert found["label"].tolist() == [pd.NA, pd.NA, 1, 2]
    assert (model.info()["n_train"], model.info()["classes"]) == (50, [0, 1, 2])


@pytest.mark.parametrize("query", ["KX-1032/S", "kx1032s", "is the KX-1032/S in stock"])
def test_a_code_finds_its_document_among_codes_that_look_alike(query):
    codes = ["KX-1023/S", "KX-1032/B", "KX-1032/SS", "KX-1033/S"]
    texts = [f"{code} is in stock" for code in codes]
    texts.append(" ".join([*made_up_words(60), "model:KX-1032/S,", *made_up_words(60, 1)]))
    assert fit(texts).search(query=query, k=1)["id"].item() == 4


@pytest.mark.parametrize("column", ["sku", "id"])
@pytest.mark.parametrize("spelling", ["KX-10{}/S", "40063813339{}"])
def test_a_code_in_a_column_of_its_own_finds_its_row(column, spelling):
    codes = [spelling.format(number) for number in range(10, 50)]
    table = pd.DataFrame({column: codes, "name": [f"{w} drill" for w in made_up_words(40)]})
    model = fit(table[:30]).add(table[30:])
    found = model.search(query=codes, k=1, show="name")
    assert (found["name"].tolist(), model.info()["features"]) == (
        [*table["name"]],
        {"name": "text"},
    )


def test_columns_beside_documents_only_filter_and_beside_names_are_compared_too():
    table = DOCUMENTS.assign(price=[f"{number}.00" for number in range(40)])
    model, alone = fit(table), fit(table[["id", "text"]])
    pd.testing.assert_frame_equal(model.search(like="p1"), alone.search(like="p1"))
    np.testing.assert_array_equal(model.embed(table), alone.embed(table))
    assert (
        model.search(like="p1", where=["price=25", "price=3.0000"])["id"].isin(["p3", "p25"]).sum()
        == 2
    )
    assert "price" in fit(table, kind={"price": "number"}).info()["features"]
    named = table.assign(text=[f"{word} mk" for word in made_up_words(40)], price=np.arange(40) % 7)
    assert [*fit(named).info()["features"]] == ["text", "aisle", "price"]


def test_an_empty_query_finds_nothing_in_a_model_of_labels():
    model = fit(DOCUMENTS[["text", "aisle"]], "none", label="aisle", text="text")
    with pytest.warns(UserWarning, match="query is empty in row 1"):
        assert model.search(query=["", "word"], k=1)["query"].tolist() == ["word"]
    with pytest.warns(UserWarning, match="query is empty in row 1"):
        assert model.search(query="").shape == (0, 5)


def test_add_says_which_rows_it_labelled_and_names_a_missing_column(run):
    table = DOCUMENTS.copy()
    table.loc[:2, "aisle"] = ""
    fit(table[:39], "none", label="aisle", text="text", id="id").save("m")
    DOCUMENTS.iloc[[0, 1, 39]].to_csv("new.csv", index=False)
    assert run("add", "m", "new.csv").out.startswith("Added 3 items, 2 in place of unlabelled ones")
    DOCUMENTS[["text"]].to_csv("texts.csv", index=False)
    assert "has no column 'aisle'" in run("evaluate", "m", "texts.csv").err


def test_an_error_message_finds_the_document_that_has_it_word_for_word():
    texts = ["server not connect could to", "to connect could not server, could not"]
    texts.append(" ".join([*made_up_words(60), "Could not connect\nto server:", "and so on"]))
    model = fit([*texts, "Could not connect to the server", *DOCUMENTS["text"]])
    assert model.search(query="could not connect to server", k=1)["id"].item() == 2


def test_a_long_document_is_found_by_a_passage_at_its_end():
    long = " ".join([*made_up_words(3000), "the otter swims upstream."])
    short = [" ".join([*made_up_words(150, n), word]) for n, word in [(1, "otter"), (2, "swims")]]
    model = fit([*short, long])
    found = model.search(query="otter swims", k=3, show="passage")
    assert found["id"].tolist()[0] == 2
    assert sorted(found["id"]) == [0, 1, 2]
    assert long.endswith(passage := found["passage"][0])
    assert len(passage.split()) <= 200


def test_after_edits_the_words_count_as_in_a_new_index(tmp_path):
    documents = DOCUMENTS[["id", "text"]].copy()
    documents.loc[[1, 35], "text"] = " ".join(made_up_words(400)), " ".join(made_up_words(300, 1))
    documents.loc[36, "text"] = ""
    fit(documents[:30], text="text").add(documents[30:]).remove(["p1", "p31"]).save(tmp_path / "m")
    edited, kept = Model.load(tmp_path / "m"), documents.drop([1, 31])
    expected = fit(documents[:30], text="text").remove(documents["id"][1:30]).add(kept[1:])
    queries = [*documents["text"][[0, 31, 33]], made_up_words(300, 1)[-1]]
    found = edited.search(query=queries, k=40)
    pd.testing.assert_frame_equal(found, expected.search(query=queries, k=40))
    assert set(found["id"]) == set(kept["id"])
    assert found[found["rank"] == 1]["id"].tolist()[2:] == ["p33", "p35"]
    terms = [
        each._fitted.pipeline.gallery.passages.terms for each in (edited, fit(kept, text="text"))
    ]
    assert set(terms[0].vocabulary) == set(terms[1].vocabulary)


def test_several_columns_of_text_are_one_document():
    table = DOCUMENTS.assign(title=made_up_words(40, 5))
    model = fit(table, text=["title", "text"])
    assert model.search(query=[table["title"][3], table["text"][4]], k=1)["id"].tolist() == [
        "p3",
        "p4",
    ]
    asked = pd.DataFrame({"Query": [table["title"][3]], "id": "p9"})
    assert model.search(asked, k=1)[["query", "id"]].to_numpy().tolist() == [
        [table["title"][3], "p3"]
    ]
    assert model.search(table[5:6], k=1)[["query", "id"]].to_numpy().tolist() == [["p5", "p5"]]


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("asked", [{"query": "anything"}, {"data": DOCUMENTS[:1]}, {"like": "p0"}])
def test_a_filter_gives_the_first_matching_items_of_the_whole_ranking(plain, asked, approximate):
    everything = plain.search(k=40, show="aisle", **asked)
    expected = everything[everything["aisle"] != "Toys"][:12]
    where = ["Aisle=garden", "aisle=TOOLS"]
    found = plain.search(k=12, where=where, approximate=approximate, **asked)
    assert (found["id"].tolist(), found["rank"].tolist()) == (
        expected["id"].tolist(),
        [*range(1, 13)],
    )


def test_any_model_filters_by_its_label_and_by_kept_columns():
    table = fruit().assign(year=2020 + np.arange(60) % 2)
    model = Model("none").fit(table, "kind", keep="year")
    found = model.search(table[:1], k=60, where={"kind": "plum", "year": 2021}, show="year")
    assert set(found["id"]) == set(table.query("kind == 'plum' and year == 2021").index)
    assert set(found["year"]) == {2021}
    with pytest.raises(InputError, match=r"no column 'skin'.*keep='skin'"):
        model.search(table[:1], show="skin")


@pytest.mark.parametrize("asked", [{"query": "anything"}, {"like": "p0"}])
def test_a_filter_that_matches_nothing_gives_no_rows_and_names_the_values(plain, asked):
    with pytest.warns(UserWarning, match="No item has 'Toy' in 'aisle'.*holds.*'Toys'"):
        found = plain.search(where={"aisle": "Toy"}, **asked)
    assert (len(found), found.columns[-1]) == (0, "distance")


@pytest.mark.parametrize("items", [["one text"] * 4 + ["another"], np.array([[0.0]] * 4 + [[1]])])
def test_like_leaves_out_the_item_itself_and_keeps_its_copies(items):
    model = Model(encoder="tfidf" if isinstance(items, list) else None).fit(items)
    assert model.search(like=[3, "0"], k=2)["id"].tolist() == [0, 1, 1, 2]
    assert model.search(like=1, k=9)["id"].tolist() == [0, 2, 3, 4]
    with pytest.raises(InputError, match="no item with the id '7'"):
        model.search(like=7)


def test_an_empty_query_finds_nothing_and_spares_the_others(plain):
    with pytest.warns(UserWarning, match="query is empty in row 1"):
        found = plain.search(query=[" ", "?", "word"], k=2)
    assert found["query"].tolist() == ["?", "?", "word", "word"]


def test_clicks_teach_the_customers_words_and_are_not_stored(plain, learned):
    test = shop(seed=1)[1]
    assert learned.info()["n_items"] == 40
    assert learned.info()["test"]["model"]["ndcg_at_10"] > 0.8
    assert plain.evaluate(test)["model"]["ndcg_at_10"] < 0.3
    np.testing.assert_array_equal(learned.embed(DOCUMENTS), plain.embed(DOCUMENTS))


def test_evaluate_scores_what_search_finds(learned):
    test = shop(seed=2)[1].drop_duplicates("query")
    test = pd.concat(
        [test.assign(grade=2), test.assign(id="p0", grade=1), test.assign(id="p1", grade=0)]
    )
    grades = test.pivot_table("grade", "query", "id", aggfunc="max").fillna(0)
    found = learned.search(query=grades.index, k=40).pivot_table("rank", "query", "id")
    scores = learned.evaluate(test)
    assert scores["n"] == len(grades)
    assert scores["model"]["ndcg_at_10"] == pytest.approx(ndcg_score(grades, -found, k=10))
    assert scores["model"]["mrr"] == pytest.approx((1 / found[grades > 0].min(axis=1)).mean())


def test_no_split_parts_a_query_from_itself():
    """Were a query on both sides, its made-up word would give its answer away."""
    once = pd.DataFrame({"query": made_up_words(80, 9), "id": [*DOCUMENTS["id"]] * 2})
    clicks = pd.concat([once, once.assign(query=once["query"].str.upper() + "?")] * 2)
    info = fit(method="query-adapter", relevant=clicks, set={"query_penalty": 3}).info()
    assert (info["n_train"], info["test"]["n"]) == (80, 16)
    assert info["test"]["model"]["mrr"] < 0.4


def test_vectors_are_searched_by_mapped_vectors():
    X = blobs(60, 6, 60)[0]
    asked = np.tile(X, (5, 1)) * [1, 1, 1, 0.1, 0.1, 0.1] + np.random.default_rng(0).normal(
        0, 0.03, (300, 6)
    )
    clicks = pd.DataFrame({"query": [*asked], "id": np.arange(300) % 60})
    model = Model().fit(X, relevant=clicks[60:], test=clicks[:60])
    scores = model.info()["test"]
    assert scores["model"]["mrr"] > scores["baseline"]["mrr"] + 0.1
    ranks = model.search(asked[:60], k=60).query("query == id")["rank"]
    assert scores["model"]["mrr"] == pytest.approx((1 / ranks).mean())


@pytest.mark.parametrize(
    "names", [["Search term", "product"], ["id", "Query"], ["question", "ID"], ["words", "answer"]]
)
def test_the_columns_of_clicks_are_found_by_name_or_order(plain, names):
    renamed = CLICKS[["id", "query"]] if names[0] == "id" else CLICKS
    assert plain.evaluate(renamed.set_axis(names, axis=1)) == plain.evaluate(CLICKS)


@pytest.mark.parametrize("spelling", ["{}.0", "{}"])
def test_a_clicked_id_is_found_as_pandas_or_a_spreadsheet_rewrote_it(plain, spelling):
    model = fit(DOCUMENTS.assign(id=[f"{number:03}" for number in range(40)]))
    clicks = CLICKS.assign(id=[spelling.format(id[1:]) for id in CLICKS["id"]])
    assert model.evaluate(clicks) == plain.evaluate(CLICKS)


def test_clicks_that_name_nothing_are_left_out_with_a_warning_each(run, tmp_path):
    faulty = pd.DataFrame({"query": ["lost", "", "idle"], "id": ["gone", "p1", ""]})
    pd.concat([faulty, CLICKS[::5]]).assign(position=3).to_csv(tmp_path / "clicks.csv", index=False)
    DOCUMENTS.to_csv(tmp_path / "docs.csv", index=False)
    options = "--encoder", "tfidf", "--method", "none", "--json", "-o", "m"
    found = run("fit", "docs.csv", "--relevant", "clicks.csv", *options)
    assert json.loads(found.out)["n_train"] == 40
    assert found.err.splitlines() == [
        "Warning: Column 'position' of clicks.csv is not used; "
        "if it says how well an item answers, name it grade.",
        "Warning: Left out 1 row whose id is not among those of docs.csv: "
        "'gone' in row 2 of clicks.csv.",
        "Warning: Left out 2 rows with no query or no id: rows 3, 4 of clicks.csv.",
    ]


@pytest.mark.parametrize(
    ("documents", "clicks", "message"),
    [
        (DOCUMENTS, CLICKS.assign(id="other"), "None of the ids in column 'id'"),
        (DOCUMENTS, CLICKS.assign(grade=0), "a grade above 0"),
        (DOCUMENTS, CLICKS[["query"]], "name the one with the queries"),
        (DOCUMENTS.assign(sku=range(1, 41))[["sku", "text"]], CLICKS.assign(id=3), "id='sku'"),
        (fruit(), CLICKS.assign(id=3), "name their columns of text"),
    ],
)
def test_clicks_that_cannot_be_used_get_one_error(documents, clicks, message):
    with pytest.raises(InputError, match=message):
        fit(documents, relevant=clicks)
