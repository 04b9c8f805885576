"""A real server gives the answers of `Model` and `Linker`, and refuses what it should."""

import base64
import json
import re
import select
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array

from marginlearn import Linker, Model

from samples import blobs, catalogues, customers, draw_shapes, fruit, shop, tagged, tickets

slow = pytest.mark.slow
ROWS = fruit(40, seed=1).drop(columns="kind").to_dict("records")
ROW = ROWS[0]
JSON = {"Content-Type": "application/json"}


def assert_rows(results, frame):
    expected = json.loads(frame.to_json(orient="records", double_precision=15))
    assert expected
    assert results == [pytest.approx(row, abs=1e-5) for row in expected]


def assert_refused(response, status, cause):
    assert response.status_code == status, response.text
    assert cause in response.json()["error"]
    assert "\n" not in response.json()["error"]


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.mark.parametrize(
    ("route", "keys"),
    [
        ("predict", {}),
        ("predict", {"reject": 0.5, "probabilities": True, "explain": True}),
        ("search", {"k": 2, "where": {"kind": ["plum"]}}),
    ],
)
def test_rows_get_the_answers_of_the_model(server, fruit_model, route, keys):
    rows = ROWS[:10]  # more than one slice
    assert_rows(server.results(route, rows, **keys), getattr(fruit_model, route)(rows, **keys))


def test_embed_verify_like_and_info(server, fruit_model):
    vectors = pd.DataFrame(fruit_model.embed(ROWS[:2])).add_prefix("dim_")
    assert_rows(server.results("embed", ROWS[:2]), vectors)
    pairs = fruit_model.verify({"a": [0, 2], "b": [1, 3]}, items=ROWS[:4], false_accept=0.1)
    assert_rows(server.results("verify", [ROWS[:2], ROWS[2:4]], false_accept=0.1), pairs)
    assert_rows(server.results("search", like=["f/3"] * 2), fruit_model.search(like=["f/3"] * 2))
    assert server.client.get("/info").json() == json.loads(json.dumps(fruit_model.info()))


def test_each_of_many_requests_gets_what_it_would_alone(server):
    odd = [
        [ROW | {"weight": "heavy"}],
        [ROW | {"skin": "secret"}],
        [{"weight": 900, "skin": "rough"}],
        [ROW | {"acidity": "0,5"}],
        [ROW | {"weight": "1,050"}],  # The request above must not settle its decimal mark.
        [ROW | {"code": 7}],
        [ROW | {"code": "seven"}],
    ]
    bodies = [*odd, *([row] for row in ROWS[:5]), ROWS[:3]]

    def ask(items):
        return (response := server.post("predict", items)).status_code, response.json()

    alone = [*map(ask, bodies)]
    assert [status for status, _ in alone] == [422, 200, 422, 200, 422] + [200] * 8
    assert "secret" in alone[1][1]["warnings"][0]
    with ThreadPoolExecutor(len(bodies)) as pool:
        assert [*pool.map(ask, bodies)] == alone


def test_a_fault_in_a_later_slice_is_named_by_its_place_in_the_request(server):
    response = server.post("predict", [*ROWS[:30], ROW | {"weight": "heavy"}])
    assert_refused(response, 422, "'heavy' in row 30 of the request")


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("predict", {"items": [ROW] * 1001}, 422, "the limit is 1,000"),
        ("search", {"items": [ROW], "k": 1001}, 422, "'k'"),
        ("search", {"items": [ROW] * 1000, "k": 60, "show": ["kind"] * 20}, 422, "The reply would"),
        ("search", {}, 422, "items, query and like"),
        ("predict", {"items": []}, 422, "at least 1"),
        ("predict", {"items": [ROW], "format": "csv"}, 422, "no key 'format'"),
        ("predict", {"items": ["served.model"]}, 422, "an object with 'weight'"),
        ("predict", {"items": [dict.fromkeys(range(2000))]}, 422, "2,000 columns"),
        ("predict", {"items": [ROW], "coverage": 0.5}, 422, "predicts classes"),
        ("predict", "[]", 422, "no JSON object"),
        ("predict", '{"items": [NaN]}', 422, "not JSON"),
        pytest.param("predict", "[" * 5000, 422, "not JSON", id="nested"),
        ("link", {"items": [ROW]}, 404, "no route POST '/link'"),
    ],
)
def test_a_mistake_gets_one_line(server, route, body, status, cause):
    content = body if isinstance(body, str) else json.dumps(body)
    assert_refused(server.client.post(route, content=content, headers=JSON), status, cause)


def test_a_large_body_is_refused_whether_or_not_its_length_is_declared(server):
    with server.begin("/predict", 16_000_001) as connection:
        assert b" 413 " in connection.recv(100)
    chunks = (b" " * 1_000_000 for _ in range(17))
    assert_refused(server.client.post("predict", content=chunks, headers=JSON), 413, "16,000,000")


@pytest.mark.parametrize(
    ("n_requests", "length"), [pytest.param(256, 10, marks=slow), (16, 16_000_000)]
)
def test_a_full_queue_refuses_at_once_and_recovers(server, n_requests, length):
    with ExitStack() as stack:
        begun = [
            stack.enter_context(server.begin("/predict", length)) for _ in range(n_requests + 1)
        ]
        (refused,) = select.select(begun, [], [], 20)[0]
        assert b" 503 " in refused.recv(100)
        assert_refused(server.post("predict", [ROW]), 503, "queue is full")
        assert server.client.get("/health").json() == {"status": "ok"}
    assert any(server.post("predict", [ROW]).status_code == 200 for _ in range(1000))


def test_another_site_cannot_call_it(server):
    for host, status in [("localhost:80", 200), ("[::1]", 200), ("localhost.example.com", 403)]:
        assert server.client.get("/info", headers={"Host": host}).status_code == status
    for headers in [{}, {"Content-Type": "text/plain; a=application/json"}]:
        response = server.client.post("items", content='{"items": [{}]}', headers=headers)
        assert_refused(response, 415, "application/json")
    asking = {"Origin": "https://example.com", "Access-Control-Request-Method": "POST"}
    response = server.client.options("predict", headers=asking)
    assert "access-control-allow-origin" not in response.headers


def test_edits_are_on_disk_and_served(server):
    quince = ROW | {"weight": 5000, "kind": "quince", "code": "q/1"}
    assert server.post("items", [quince]).json() == {"n_items": 61}
    assert Model.load(server.path).search([quince])["id"][0] == "q/1"
    assert server.results("search", [quince])[0]["id"] == "q/1"
    assert_refused(server.post("items", [quince]), 422, "already has the id")
    assert server.client.delete("/items/q/1").json() == {"n_items": 60}
    assert_refused(server.client.delete("/items/q/1"), 404, "no item")


def test_a_damaged_or_missing_file_leaves_the_old_model_serving(server, fruit_model):
    before = server.results("predict", [ROW])
    server.path.write_bytes(damaged := server.path.read_bytes()[:500])
    assert server.results("predict", [ROW]) == before
    assert "damaged" in server.client.get("/info").json()["warnings"][0]
    assert server.log.count("is damaged") == 1
    assert_refused(server.client.delete("/items/f/1"), 409, "Nothing was edited")
    assert server.path.read_bytes() == damaged
    server.path.unlink()
    assert_refused(server.client.delete("/items/f/1"), 503, "Nothing was edited")
    assert server.client.get("/info").json()["n_items"] == 60
    fruit_model.save(server.path)
    assert "warnings" not in server.client.get("/info").json()


def test_a_text_is_never_a_path(server):
    table = tickets(30)
    (model := Model("none+knn", "tfidf").fit(table, "topic", text="message")).save(server.path)
    table.to_csv(path := server.path.with_name("refund.csv"))
    texts = [str(path), "card.png"]
    records = [{"message": text} for text in texts]
    assert_rows(server.results("predict", texts), model.predict(records))
    assert_rows(server.results("search", query=texts[0]), model.search(query=texts[0]))
    (pair,) = server.results("verify", [["1", "2"]])  # nor an id
    apart = np.linalg.norm(np.subtract(*model.embed([{"message": "1"}, {"message": "2"}])))
    assert (pair["a"], pair["b"], pair["distance"]) == ("1", "2", pytest.approx(apart))


def test_an_image_is_its_bytes_and_never_a_path(server, tmp_path):
    model = Model("none+knn", "pixels").fit(draw_shapes(tmp_path / "old", 3))
    model.save(server.path)
    path = draw_shapes(tmp_path / "new", 1, ["ring"], seed=1) / "ring" / "1-0.png"
    items = [encoded(path), {"Image": f"data:image/png;base64,{encoded(path)}"}]
    for item in items:
        assert_rows(server.results("search", [item]), model.search([str(path)]))
    name = str(path)
    for item in [
        name,
        {"IMAGE ": name},
        {"other": name},
        {"image": {"a": name}},
        {"image": [name]},
    ]:
        for route in ["search", "items"]:
            assert_refused(server.post(route, [item]), 422, "base 64")
    assert_refused(server.post("search", query=name), 422, "base 64")
    assert_refused(server.post("predict", ["AAAA"]), 422, "of 3 bytes, in row 0")
    assert server.results("verify", [[items[0]] * 2])[0]["distance"] == 0
    assert server.post("items", items[:1], label=["ring"], id=["new"]).json() == {"n_items": 10}


def test_other_addresses_need_a_token_and_a_port_must_be_free(run, monkeypatch):
    monkeypatch.delenv("MARGINLEARN_TOKEN", raising=False)
    monkeypatch.setenv("MARGINLEARN_CACHE_MB", "1")  # so that it is restored
    outcome = run("serve", "absent.model", "--host", "0.0.0.0")
    assert (outcome.status, "set MARGINLEARN_TOKEN" in outcome.err) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = run("serve", "absent.model", "--port", taken.getsockname()[1])
    assert (outcome.status, "choose another --port" in outcome.err) == (2, True)


@slow
def test_odd_cells_are_answered_or_refused_and_spoil_nothing(server):
    odd = [
        1e308,
        -1e200,
        10**400,
        True,
        [],
        [[1], 2],
        ["a", {}],
        [10**400],
        {},
        "\0",
        " ",
        None,
        "é",
    ]
    table = fruit().assign(day="2024-01-31", note=tickets()["message"], vector=[*blobs(60)[0]])
    mixed = Model("none+knn", "tfidf").fit(table, "kind", text="note", kind={"day": "date"})
    row = ROW | {"day": "2024-02-01", "note": "card", "vector": [1, 2, 3, 4], "kind": "plum"}
    mixed.save(server.path)
    faults = []
    for cell in odd:
        bodies = [("predict", {"items": [row | {name: cell}]}) for name in row]
        bodies += [("items", {"items": [row | {name: cell}]}) for name in ["weight", "kind"]]
        bodies += [("verify", {"items": [[row, row | {"vector": [cell] * 4, "id": cell}]]})]
        bodies += [("search", {"like": cell}), ("search", {"like": 1, "where": {"kind": cell}})]
        bodies += [("items", {"items": [row], key: [cell]}) for key in ["label", "id"]]
        faults += [each for each in bodies if server.post(each[0], **each[1]).status_code > 422]
        assert server.results("predict", [row]), cell
    assert faults == [], server.log


@slow
def test_vectors(server, tmp_path):
    X, y = blobs()
    for data in [X, pd.DataFrame(X, columns=[*"abcd"]), pd.DataFrame({"vector": [*X]})]:
        (model := Model("none+knn").fit(data, y)).save(server.path)
        assert_rows(server.results("predict", X[:12].tolist()), model.predict(data[:12]))
        assert server.results("verify", [X[[0, 0]].tolist()])[0]["distance"] == 0
        assert_refused(server.post("predict", [[1, 2]]), 422, "4 ")
        (labels := tmp_path / "labels.txt").write_text("1\n")
        assert_refused(server.post("items", X[:1].tolist(), label=str(labels)), 422, "column")
        assert server.post("items", X[:1].tolist(), label=[1]).json() == {"n_items": 91}
    sparse = random_array((90, 6000), density=0.01, format="csr", rng=0)
    (model := Model("none+knn").fit(sparse, y)).save(server.path)
    assert_rows(server.results("predict", sparse[:2].toarray().tolist()), model.predict(sparse[:2]))


@slow
def test_numbers_and_tags(server):
    table = tagged(60)
    rows = table.drop(columns="tags").to_dict("records")[:12]
    (model := Model("none+ridge").fit(table.drop(columns="tags"), target="x")).save(server.path)
    assert_rows(server.results("predict", rows, coverage=0.5), model.predict(rows, coverage=0.5))
    assert server.post("items", rows[:2]).json() == {"n_items": 62}
    (model := Model("none+logistic").fit(table, tags="tags")).save(server.path)
    found = server.results("predict", rows, probabilities=True)
    assert_rows(found, model.predict(rows, probabilities=True))
    assert_rows(server.results("search", rows), model.search(rows))
    assert server.post("items", [rows[0] | {"tags": ["big", "new"]}]).json() == {"n_items": 61}


@slow
@pytest.mark.parametrize("has_clicks", [False, True])
def test_documents(server, has_clicks):
    products, clicks = shop(12)
    model = Model(encoder="tfidf").fit(
        products, relevant=clicks if has_clicks else None, id="id", text="text", keep="aisle"
    )
    model.save(server.path)
    texts = [*clicks["query"][:10], clicks["query"][0]]
    keys = {"k": 2, "where": "aisle=Tools", "show": ["aisle", "passage"]}
    assert_rows(server.results("search", texts, **keys), model.search(texts, **keys))
    assert_rows(server.results("search", query=texts, **keys), model.search(query=texts, **keys))
    assert_rows(server.results("search", like="p1", **keys), model.search(like="p1", **keys))
    reply = server.post("search", [texts[0], "", texts[1]], k=1).json()
    assert [row["query"] for row in reply["results"]] == [0, 2]
    assert "empty in row 1" in reply["warnings"][0]
    assert server.results("search", texts, where={"aisle": "none"}) == []
    assert_refused(server.post("predict", texts), 422, "use search")
    assert server.post("items", [{"id": "new", "text": "zebra", "aisle": "Toys"}]).json() == {
        "n_items": 13
    }


@slow
def test_pairs_and_items_that_are_their_own_ids(server):
    table = tickets(80)
    a, b = table[:40].reset_index(), table[40:].sample(frac=1, random_state=0).reset_index()
    pairs = pd.DataFrame({"a": a["message"], "b": b["message"], "same": a["topic"] == b["topic"]})
    asked = pairs[["a", "b"]][:10].assign(b=pairs["b"][0])
    by_text = {"label": "topic", "text": "message", "id": "message"}
    for model in [
        Model("none", "tfidf").fit(pairs, pair=["a", "b"], same="same"),
        Model("none+knn", "tfidf").fit(table.drop_duplicates("message"), **by_text),
    ]:
        model.save(server.path)
        assert_rows(server.results("verify", asked.to_numpy().tolist()), model.verify(asked))


@slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_released_model_file_is_served(server):
    paths = sorted(Path(__file__).parents[1].glob("released/*/*.model"))
    assert paths
    for path in paths:
        server.path.write_bytes(path.read_bytes())
        info = server.client.get("/info").json()
        assert (info.get("warnings"), info["method"]) == (None, Model.load(path).info()["method"])


@slow
def test_a_linker(start, fruit_model):
    own, supplier, _ = catalogues(45)
    server = start(linker := Linker().fit(own, supplier, id="sku"))
    records, keys = own[:12].to_dict("records"), {"one_to_one": True, "explain": True}
    assert_rows(server.results("link", records, **keys), linker.link(records, **keys))
    named = linker.link(records[:1])
    assert_rows(server.results("link", [records[0] | {"sku": 0}]), named.assign(left=0))
    del records[0]["sku"]
    assert_rows(server.results("link", records[:1]), named.assign(left=0))
    assert_refused(server.post("link", [{"name": "a"}]), 422, "lacks 'price'")
    assert_refused(server.post("predict", records), 404, "no route")
    (linker := Linker().fit(people := customers(30, 10)[0])).save(server.path)
    assert_rows(server.results("link", people.to_dict("records")), linker.link(people))
    fruit_model.save(server.path)
    assert "restart the server" in server.client.get("/info").json()["warnings"][0]


@slow
def test_acknowledged_edits_survive_a_kill_and_keep_those_of_other_processes(start, fruit_model):
    server = start(fruit_model, "--allow-edits")
    with Model.editing(server.path) as model:
        model.remove("f/0")
    rows = [[row | {"kind": "plum", "code": f"new{at}"}] for at, row in enumerate(ROWS[:6])]
    with ThreadPoolExecutor(6) as pool:
        counts = [*pool.map(lambda items: server.post("items", items).json()["n_items"], rows)]
    server.process.kill()
    assert sorted(counts) == [*range(60, 66)]
    assert Model.load(server.path).info()["n_items"] == 65


@slow
def test_an_edit_that_cannot_be_saved_is_not_served(start, fruit_model):
    resource = pytest.importorskip("resource")
    server = start(fruit_model, "--allow-edits")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
    assert_refused(server.client.delete("/items/f/1"), 503, "Nothing was edited")
    assert server.client.get("/info").json()["n_items"] == 60
    assert server.results("search", like="f/1")


@slow
def test_sigterm_finishes_what_is_in_flight(start, fruit_model):
    server, body = start(fruit_model), json.dumps({"items": ROWS}).encode()
    with server.begin("/predict", len(body)) as connection:
        server.client.get("/health")  # By its reply, the headers above have been read.
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        with pytest.raises(httpx.TransportError):
            server.client.get("/health")
        connection.sendall(body)
        with connection.makefile("rb") as file:
            reply = json.loads(file.read().partition(b"\r\n\r\n")[2])
    assert len(reply["results"]) == len(ROWS)
    assert (server.process.wait(30), server.log) == (0, "")


@slow
def test_a_token_guards_all_that_tells_of_the_model(start, fruit_model):
    server = start(fruit_model, token="s3cret")
    for given in [
        b"",
        b"Bearer",
        b"Bearer s3cre",
        b"Bearer s3cret1",
        b"Basic s3cret",
        b"Bearer \xe9",
    ]:
        assert_refused(server.client.get("/info", headers={"Authorization": given}), 401, "token")
    assert_refused(server.post("predict", [ROW]), 401, "token")
    for path in ["/", "/health", "/openapi.json"]:
        assert server.client.get(path).status_code == 200
    assert server.client.get("/openapi.json").json()["paths"]["/info"]["get"]["security"]
    server.client.headers.update({"Authorization": "Bearer s3cret", "Host": "models.example.com"})
    assert server.results("predict", [ROW])
    assert_refused(server.post("items", [ROW]), 403, "--allow-edits")
    assert_refused(server.client.delete("/items/f/1"), 403, "--allow-edits")


@slow
def test_pretrained_encoders_take_queries_and_cache_none(start, tmp_path, cache_folder):
    table = tickets(6).assign(photo=sorted(map(str, draw_shapes(tmp_path / "all", 2).glob("*/*"))))
    model = Model().fit(table, text="message", image="photo", ignore="topic")
    assert [*cache_folder.glob("*.sqlite")]
    server = start(model)
    row = {"message": "my card is gone", "photo": table["photo"][0]}
    found = server.results("embed", [row | {"photo": encoded(Path(row["photo"]))}])
    np.testing.assert_allclose([[*found[0].values()]], model.embed([row]), atol=1e-4)
    assert not [*(tmp_path / "cache").glob("*.sqlite")]


def test_the_curl_lines_of_the_manual_print_what_they_state(server, run):
    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text("utf-8")
    session = "".join(re.findall(r"^```console\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", session, re.MULTILINE)
    assert sum(command.startswith("curl") for command, _ in steps) > 5
    table = tickets(75).set_axis(["text", "label"], axis=1)
    table.to_csv("tickets.csv", index=False)
    for command, stated in steps:
        if command.startswith("marginlearn fit"):
            assert run(*command.replace("tickets.model", str(server.path)).split()[1:]).status == 0
        elif not command.startswith("marginlearn serve tickets.model --allow-edits"):
            command = command.replace("localhost:8000", f"--noproxy '*' {server.url}")
            printed = subprocess.check_output(command, shell=True, text=True)
            pattern = ".*".join(map(re.escape, "".join(stated.split()).split("...")))
            assert re.fullmatch(pattern, "".join(printed.split())), printed
