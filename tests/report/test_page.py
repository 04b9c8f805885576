"""The page, in a real browser that has no network."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from marginlearn import Linker, Model

from samples import (
    blobs,
    catalogues,
    draw_shapes,
    embeddings,
    fruit,
    judged_pairs,
    signal_among_noise,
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
    "confusions",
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
    scores = Model("lmnn").fit(train, "kind", test=test, report=tmp_path / "r.html").info()["test"]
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
            " ".join(s.split()) for s in suspects
        }
        assert len(suspects) < 8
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
        point_at(page, 0)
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


@pytest.mark.parametrize("rows", [[0], [0, 1], [0] * 12])
def test_a_few_rows_or_equal_ones_still_give_a_page(browser, tmp_path, rows):
    X, y = blobs(d=1)
    Model("covariance").fit(X, y).report(X[rows], tmp_path / "r.html", y[rows])
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("svg.map circle").count() == 2 * len(rows)
        assert "nan" not in page.inner_html("body").lower()


@pytest.mark.parametrize("has_test", [True, False])
def test_a_report_on_links_keeps_users_text_as_text_and_fits_a_phone(browser, tmp_path, has_test):
    *tables, matches = catalogues(60, 0.5)
    shop, supplier = (each.assign(**{HOSTILE: HOSTILE}) for each in tables)
    linker = Linker().fit(shop, supplier, id="sku")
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
