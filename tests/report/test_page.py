"""The page, in a real browser that has no network."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy.spatial.distance import pdist
from sklearn.metrics import ndcg_score, precision_recall_fscore_support

from marginlearn import Linker, Model

from samples import (
    blobs,
    catalogues,
    draw_shapes,
    embeddings,
    fruit,
    judged_pairs,
    shop,
    signal_among_noise,
    tagged,
    tickets,
)

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium")
HOSTILE = "</script><img src=x onerror=window.hacked=1>\"'{{7*7}}<!--"
SECTIONS = [
    "verdict",
    "map",
    "neighbours",
    "distances",
    "classes",
    "confusions",
    "rejection",
    "mislabelled",
    "weights",
    "training",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, path, **options):
    faults = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        page.on(
            "request", lambda each: each.url.startswith(("file:", "data:")) or faults.append(each)
        )
        page.goto(path.as_uri())
        yield page
    assert faults == []


def sections(page):
    return page.eval_on_selector_all("header, section", "all => all.map(each => each.id)")


def cells(page, section):
    """A table's rows, under their names."""
    rows = page.eval_on_selector_all(
        f"{section} tr:has(td)", "all => all.map(row => [...row.cells].map(c => c.textContent))"
    )
    return {name: values for name, *values in rows}


def by_label(truth, found, names):
    columns = precision_recall_fscore_support(truth, found, zero_division=0)
    return {
        name: [*(f"{share:.1%}" for share in shares), str(int(support))]
        for name, *shares, support in zip(names, *columns, strict=True)
    }


def ids_in(page, selector):
    spans = page.locator(f"{selector} span:has(> bdi)").locator("bdi")
    return spans.all_text_contents()


def test_a_report_on_numbers_plots_every_row_and_weighs_the_telling_column(browser, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[*"abc"])
    table["y"] = 5 * table["b"] + table["c"] ** 2
    Model("ridge").fit(table[:150], target="y", test=table[150:], report=tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert sections(page) == ["verdict", "predictions", "errors", "neighbours", "weights"]
        assert [each.get_attribute("d").count("M") for each in page.locator(".dots").all()] == [
            50
        ] * 2
        assert page.locator(".bars bdi").first.inner_text() == "b"


def point_at(page, number, tap=False):
    dot = page.locator("svg.map").last.locator("circle").nth(number)
    (dot.tap if tap else dot.hover)(force=True)
    assert page.locator("#tip").is_visible()
    return page.locator("#tip")


def test_a_tables_page_has_every_part_and_finds_what_was_planted(browser, tmp_path):
    train, test = (
        pd.DataFrame(X).add_prefix("x").assign(kind=np.array(["low", "mid", "top"])[y])
        for X, y in (signal_among_noise(), signal_among_noise(90, seed=1))
    )
    train.loc[30, "kind"], test.loc[[0, 3], "kind"] = "top", "mid"
    model = Model("lmnn").fit(train, "kind", test=test, report=tmp_path / "r.html")
    scores = model.info()["test"]
    with opened(browser, tmp_path / "r.html") as page:
        assert sections(page) == SECTIONS
        assert (
            page.inner_text("h1")
            == "The model beats every unlearned candidate on precision@1 and MAP@R."
        )
        assert page.locator(".figure").all_inner_texts() == [
            f"{scores['model'][key]:.2%}" for key in ["accuracy", "precision_at_1", "map_at_r"]
        ]
        assert page.locator("svg.map circle").count() == 2 * 90
        assert page.locator("#weights bdi").first.inner_text() == "x0"
        assert page.locator("#confusions .row p").first.inner_text().startswith("mid taken for low")
        suspects = page.locator("#mislabelled .row > :first-child small").all_inner_texts()
        assert {"top id 30 stored row", "mid id 0 scored row"} <= {
            " ".join(s.split(",")[0].split()) for s in suspects
        }
        assert len(suspects) < 8
        audited = model.audit(test, "labels")
        assert [s.split()[2] for s in suspects if "scored" in s] == [
            str(id) for id in audited["id"][audited["score"] > 0.1]
        ]
        answers = model.predict(test)
        assert cells(page, "#classes") == by_label(
            test["kind"], answers["prediction"], model.info()["classes"]
        )
        surest = answers.assign(right=answers["prediction"] == test["kind"]).nlargest(
            72, "confidence"
        )
        assert cells(page, "#rejection")["20%"][1] == f"{surest['confidence'].min():.3f}"
        assert cells(page, "#rejection")["0%"][0] == f"{scores['model']['accuracy']:.1%}"
        assert page.locator("#distances .mark").count() == 2
        assert page.locator("#training .line").count() == 1
        right = [page.locator(f"article .sides > :nth-child({n}) .right").count() for n in (1, 2)]
        assert right[0] < right[1]
        row = test.iloc[int(point_at(page, 5).locator("span").inner_text().split()[1])]
        assert page.inner_text("#tip p").startswith(f"x0 {row['x0']:.6g}, x1 ")


def test_users_text_stays_text_and_fits_a_phone_in_the_dark(browser, tmp_path):
    table = (
        tickets().map(lambda cell: cell + HOSTILE).assign(id=[f"{n}{HOSTILE}" for n in range(60)])
    )
    table[HOSTILE + "w" * 80] = fruit()["weight"]
    model = Model("adapter", "tfidf").fit(table[:45], "topic", text="message", id="id")
    model.report(table[45:], tmp_path / "r.html")
    phone = {"viewport": {"width": 340, "height": 700}, "has_touch": True, "color_scheme": "dark"}
    # With the page's own guard off, so that escaping alone is tested.
    for options in [phone, phone | {"bypass_csp": True}]:
        with opened(browser, tmp_path / "r.html", **options) as page:
            assert point_at(page, 0, tap=True).inner_text().count(HOSTILE) == 3
            for part in ["map", "neighbours", "weights"]:
                assert HOSTILE in page.inner_text(f"#{part}")
            assert page.evaluate("[window.hacked, document.images.length]") == [None, 1]
            assert page.evaluate("document.documentElement.scrollWidth") <= 340
            assert (
                page.evaluate("getComputedStyle(document.body).backgroundColor")
                == "rgb(20, 23, 28)"
            )


def test_thumbnails_show_without_the_files(browser, tmp_path):
    model = Model("none", "pixels").fit(draw_shapes(tmp_path / "train"))
    shutil.rmtree(tmp_path / "train")
    model.report(draw_shapes(tmp_path / "test", 2, seed=1), tmp_path / "r.html")
    shutil.rmtree(tmp_path / "test")
    with opened(browser, tmp_path / "r.html") as page:
        assert sections(page) == ["verdict", "map", "neighbours", "distances", "classes"]
        thumbnails = page.locator("svg.map image").all()
        boxes = [each.bounding_box() for each in thumbnails]
        assert len(boxes) == 6
        assert pdist([[box["x"], box["y"]] for box in boxes], "chebyshev").min() > boxes[0]["width"]
        thumbnails[3].hover()
        assert page.get_attribute("#tip img", "src") == thumbnails[3].get_attribute("href")
        page.wait_for_load_state()
        widths = page.evaluate(
            "Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))"
        )
        assert len(widths) > 20
        assert min(widths) >= 40


def test_a_page_of_pairs_has_no_parts_about_classes(browser, tmp_path):
    X, y = embeddings(900)
    Model().fit(
        judged_pairs(y, 300), pair=["a", "b"], same="same", items=X, report=tmp_path / "r.html"
    )
    with opened(browser, tmp_path / "r.html") as page:
        assert sections(page) == [*SECTIONS[:4], "training"]
        assert page.locator(".score h3").all_inner_texts() == ["ROC AUC", "accuracy"]
        assert page.locator("svg.map line").count() > 10


def test_a_page_of_tags_has_scikit_learns_scores_and_the_worst_rows(browser, tmp_path):
    train, test = tagged(100), tagged(40, seed=1)
    model = Model("logistic").fit(train, tags="tags", test=test, report=tmp_path / "r.html")
    answers, names = model.predict(test), ["big", "red", "tall"]
    truth, found = (
        each.str.get_dummies(";")[names] for each in (test["tags"], answers["prediction"])
    )
    n_errors, thresholds = (truth != found).sum(axis=1), model.info()["thresholds"]
    with opened(browser, tmp_path / "r.html") as page:
        assert page.inner_text("h1") == "No distance was learned."
        assert cells(page, "#classes") == {
            name: [*scores, f"{thresholds[name]:.2f}"]
            for name, scores in by_label(truth, found, names).items()
        }
        worst = [*map(int, ids_in(page, "#mistagged .item"))]
        assert n_errors[worst].tolist() == n_errors[n_errors > 0].nlargest(10).tolist()
        assert page.locator("#mistagged .mistakes bdi").count() == n_errors[worst].sum()
        kept = {
            "0%": (test.index, test.index),
            "20%": (
                answers["confidence"].nlargest(32).index,
                model.search(test, k=1)["distance"].nsmallest(32).index,
            ),
        }
        for share, rows in kept.items():
            expected = [f"{(n_errors[each] == 0).mean():.1%}" for each in rows]
            assert cells(page, "#rejection")[share][::2] == expected


@pytest.mark.parametrize("learns", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_page_of_queries_shows_what_search_finds(browser, tmp_path, learns):
    documents, clicks = shop(20)
    test, options = shop(20, seed=1)[1][::5], {"relevant": clicks} if learns else {}
    model = Model("query-adapter" if learns else "auto", "tfidf").fit(documents, **options)
    # A learned model would get every query right, if none had a wrong answer.
    test.iloc[0, 1] = model.search(query=test.iloc[0, 0], k=20)["id"].iloc[14]
    model.report(test, tmp_path / "r.html")
    hits = model.search(query=test["query"], k=20)["id"].to_numpy().reshape(20, 20)
    is_answer = hits == test[["id"]].to_numpy()
    with opened(browser, tmp_path / "r.html") as page:
        assert ("clusters" in sections(page)) != learns
        scores = cells(page, "#rankers")
        assert {"BM25: the words alone", "Baseline: the embedding alone"} < {*scores}
        expected = ndcg_score(is_answer, -np.indices(hits.shape)[1], k=10)
        assert scores["This model"][0] == f"{expected:.1%}"
        articles = page.locator("#neighbours article").all()
        assert len(articles) == 5
        for article in articles:
            row = test["query"].tolist().index(article.locator(".query p").inner_text())
            own = article.locator("ol").last
            assert ids_in(own, "li") == hits[row, :5].tolist()
            assert ids_in(own, ".right") == hits[row, :5][is_answer[row, :5]].tolist()
        assert page.locator("#worst .query p").first.inner_text() == test.iloc[0, 0]
        assert "rank 15" in page.locator("#worst ol").nth(1).inner_text()


def test_a_page_with_no_supervision_agrees_with_cluster_and_audit(browser, run, tmp_path):
    table = pd.DataFrame(blobs(60, 8, apart=20)[0].round(3)).add_prefix("x")
    table.loc[59], table.loc[7, "x6"] = table.loc[2], 900
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert run("fit", "rows.csv", "-o", "m", "--report", "r.html").out.endswith("m and r.html\n")
    run("report", "m", "rows.csv", "-o", "again.html")
    model = Model.load(tmp_path / "m")
    clusters = model.cluster().attrs["clusters"]
    pages = [(tmp_path / name).read_text("utf-8") for name in ["r.html", "again.html"]]
    assert pages[0].replace("60 stored items", "60 items") == pages[1]
    with opened(browser, tmp_path / "r.html") as page:
        assert sections(page) == [
            "verdict",
            "map",
            "clusters",
            "neighbours",
            "duplicates",
            "outliers",
        ]
        assert page.inner_text("h1") == f"60 items in {len(clusters)} clusters, with 1 duplicate."
        assert {*ids_in(page, "#clusters")} == {str(each["typical"]) for each in clusters}
        assert ids_in(page, "#duplicates") == ["2", "59"]
        assert ids_in(page, "#outliers")[0] == "7"
        assert page.locator("#outliers .item p").first.inner_text().startswith("x6 900, ")
        query, *found = ids_in(page.locator("#neighbours article").first, ".item")
        assert found == model.search(like=int(query), k=3)["id"].astype(str).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("texts", [["one text"], ["the same"] * 3])
def test_one_distinct_item_gives_a_page_with_no_empty_part(browser, tmp_path, texts):
    Model(encoder="tfidf").fit(texts, report=tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert (
            sections(page)
            == ["verdict", "map", "neighbours", "duplicates"][: 4 if texts[1:] else 1]
        )


@pytest.mark.parametrize("kind", ["tags", "relevant", "none"])
def test_users_text_stays_text_on_the_other_kinds_of_page(browser, tmp_path, kind):
    table = (
        tickets(30).map(lambda cell: cell + HOSTILE).assign(id=[f"{n}{HOSTILE}" for n in range(30)])
    )
    table.iloc[29, :2], path = table.iloc[0, :2], tmp_path / "r.html"
    options = {"text": "message", "id": "id", "report": path}
    if kind == "tags":
        test, parts = (
            table.assign(topic=np.roll(table["topic"], 1)),
            ["map", "classes", "mistagged"],
        )
        Model("knn", "tfidf").fit(table, tags="topic", test=test, **options)
    elif kind == "relevant":
        clicks = pd.DataFrame({"query": np.roll(table["message"], 1), "id": table["id"]})
        Model("none", "tfidf").fit(table, relevant=clicks, test=clicks, **options)
        parts = ["neighbours", "worst"]
    else:
        Model(encoder="tfidf").fit(table, **options)
        parts = ["clusters", "neighbours", "duplicates"]
    with opened(browser, path, viewport={"width": 340, "height": 700}, bypass_csp=True) as page:
        assert [part for part in parts if HOSTILE in page.inner_text(f"#{part}")] == parts
        assert page.evaluate("[window.hacked, document.images.length]") == [None, 1]
        assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Only one row")
def test_thousands_of_long_tags_give_a_small_page(tmp_path):
    random = np.random.default_rng(0)
    tags = [[f"{n:0400}" for n in random.integers(5000, size=20)] for _ in range(1000)]
    model = Model("knn").fit(random.normal(size=(1000, 4)), tags=tags)
    model.report(random.normal(size=(1000, 4)), tmp_path / "r.html", tags=tags)
    assert (tmp_path / "r.html").stat().st_size < 500_000


@pytest.mark.parametrize("rows", [[0], [0, 1], [0] * 12])
@pytest.mark.slow
def test_a_few_rows_or_equal_ones_still_give_a_page(browser, tmp_path, rows):
    X, y = blobs(d=1)
    Model("covariance").fit(X, y).report(X[rows], tmp_path / "r.html", y[rows])
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("svg.map circle").count() == 2 * len(rows)
        assert "nan" not in page.inner_html("body").lower()


@pytest.mark.parametrize("has_test", [True, False])
def test_a_report_on_links_keeps_users_text_as_text_and_fits_a_phone(browser, tmp_path, has_test):
    *tables, matches = catalogues(60, 0.5)
    left, right = (each.assign(**{HOSTILE: HOSTILE}) for each in tables)
    linker = Linker().fit(left, right, id="sku")
    pairs = linker.link(threshold=0).iloc[:, :2].to_numpy().tolist()
    test = [(*pair, tuple(pair) in matches) for pair in pairs] if has_test else None
    linker.report(tmp_path / "r.html", test)
    with opened(browser, tmp_path / "r.html", viewport={"width": 360, "height": 700}) as page:
        assert sections(page) == ["verdict", "curve", "weights", "doubtful"]
        assert page.inner_text("h1").startswith(f"{len(linker.link())} links")
        assert ("Measured on the test pairs" in page.inner_text("#curve")) == has_test
        assert page.inner_text("#weights bdi") == "name"
        assert page.inner_text("#doubtful").count(HOSTILE) == 3 * page.locator(".pair").count()
        assert page.locator("#doubtful mark").count()
        assert page.evaluate("window.hacked") is None
        assert page.evaluate("document.documentElement.scrollWidth") == 360
