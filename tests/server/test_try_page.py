"""The server's page, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from marginlearn import Linker, Model

from samples import blobs, catalogues, draw_shapes, shop, tagged, tickets

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]
MARKUP = "<img src=x onerror=window.hacked=1></script>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, tmp_path):
    """A phone's page, which must raise no error, load nothing from elsewhere, and fit its width."""
    faults = []
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda each: "status of 4" in each.text or faults.append(each.text))
        own = ("http://127.0.0.1:", "data:")
        page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
        yield page
        page.screenshot(path=tmp_path / "page.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert faults == []


def ask(page, **cells):
    for name, cell in cells.items():
        page.get_by_label(name, exact=True).fill(str(cell))
    page.get_by_role("button", name="Ask").click()


def test_a_row_gets_its_prediction_neighbours_warnings_and_errors(page, server, fruit_model):
    page.goto(server.url)
    ask(page, weight="heavy")
    expect(page.locator("#notes .error")).to_contain_text("'heavy'")
    ask(page, **(row := {"weight": 1200, "acidity": 1, "skin": "hairy"}))
    expect(page.locator("#prediction strong")).to_have_text("plum")
    expect(page.locator("#notes")).to_contain_text("never saw")
    with pytest.warns(UserWarning, match="never saw"):
        ids = fruit_model.search([row])["id"]
    expect(page.locator("li")).to_contain_text([f"id {each}" for each in ids])


def test_texts_labels_ids_and_names_stay_text(page, server):
    table = tickets(30).assign(code=[f"{MARKUP}{number}" for number in range(30)])
    table = table.assign(
        message=table["message"] + MARKUP + "w" * 90, topic=table["topic"] + MARKUP
    )
    table = table.rename(columns={"message": MARKUP})
    Model("none+knn", "tfidf").fit(table, "topic", text=MARKUP, id="code").save(server.path)
    page.goto(server.url)
    page.get_by_label(MARKUP).fill(f"card pin blocked {MARKUP}")
    page.keyboard.press("Enter")
    expect(page.locator("#prediction strong")).to_have_text(f"card{MARKUP}")
    assert page.locator("li").first.inner_text().count(MARKUP) == 3
    assert page.locator("img").count() == 0


def test_a_dropped_image_is_asked_about(page, server, tmp_path):
    Model("none+knn", "pixels").fit(folder := draw_shapes(tmp_path / "shapes")).save(server.path)
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files(folder / "bar" / "0-0.png")
    expect(page.locator("#prediction strong")).to_have_text("bar")
    files = page.evaluate_handle(
        """bytes => {
            const dropped = new DataTransfer();
            dropped.items.add(new File([new Uint8Array(bytes)], "disc.png", {type: "image/png"}));
            return dropped;
        }""",
        [*(folder / "disc" / "0-1.png").read_bytes()],
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": files})
    expect(page.locator("#prediction strong")).to_have_text("disc")
    expect(page.locator("li").first).to_contain_text("disc/0-1.png")


def test_numbers_tags_vectors_and_documents(page, server):
    table, (X, y), products = tagged(60), blobs(), shop(12)[0]
    for model, cells, shown in [
        (Model("none+ridge").fit(table[["x", "y"]], target="x"), {"y": 1}, "90% interval"),
        (Model("none+logistic").fit(table, tags="tags"), {"x": 3, "y": 3, "z": -3}, "big; red"),
        (Model("none+knn").fit(X, y), {"vector": X[7].tolist()}, "id 7"),
        (
            Model(encoder="tfidf").fit(products, id="id", text="text", keep="aisle"),
            {"text": products["text"][3]},
            f"aisle: {products['aisle'][3]}",
        ),
    ]:
        model.save(server.path)
        page.goto(server.url)
        ask(page, **cells)
        expect(page.locator("#answer")).to_contain_text(shown)


def test_a_linker_behind_a_token(page, start):
    own, supplier, matches = catalogues(45)
    page.goto(start(Linker().fit(own, supplier, id="sku"), token="s3cret").url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#notes")).to_contain_text("wrong")
    page.get_by_label("Token").fill("s3cret")
    page.keyboard.press("Enter")
    left, right = min(matches)
    ask(page, **own.set_index("sku").loc[left])
    expect(page.locator("li").first).to_contain_text(f"id {right}")
