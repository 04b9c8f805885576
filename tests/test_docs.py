"""The examples in the README and the manual run and print what they say. Links lead somewhere.

Every ``print`` in a Python block states its result: in a comment at the end of its line, or else in
the comment lines right below it. One in a loop states all of its results, in order.

- Spaces and line breaks do not count, and ``...`` stands for any text.
- A whole number must be exact. Any other may be off by 2%, or by one in its last digit.
- A number after "about" may be off by 10%. That is for less stable results, as of a network.
"""

import ast
import inspect
import io
import re
import shlex
import shutil
import tokenize
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from samples import catalogues, customers, draw_shapes, shop, signal_among_noise, tagged, tickets

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
NUMBER = r"-?\d+(?:\.(?!\.\.)\d*)?(?:e[+-]?\d+)?"
TOKEN = re.compile(rf"\.\.\.|(?:about )?{NUMBER}|\w+|\S")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("marginlearn ")
    ]


def python_of(page):
    """Return the page's Python blocks as one program, with the page's own line numbers."""
    text, program = page.read_text("utf-8"), ""
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n")) + block[1]
    return program


def stated_results(program):
    """Map the first line of each print to the result that its comments state."""
    trailing, alone = {}, {}
    for token in tokenize.generate_tokens(io.StringIO(program).readline):
        if token.type == tokenize.COMMENT:
            is_alone = token.line.lstrip().startswith("#")
            (alone if is_alone else trailing)[token.start[0]] = token.string[1:].strip()
    stated = {}
    for node in ast.walk(ast.parse(program)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print":
            below = []
            while (line := node.end_lineno + 1 + len(below)) in alone:
                below.append(alone[line])
            stated[node.lineno] = trailing.get(node.end_lineno, "\n".join(below))
    return stated


def token_agrees(stated, printed):
    number = stated.removeprefix("about ")
    if not (re.fullmatch(NUMBER, number) and re.fullmatch(NUMBER, printed)):
        return stated == printed
    expected = Decimal(number)
    if number != stated:
        tolerance = abs(expected) / 10
    elif number.lstrip("-").isdecimal():
        tolerance = 0
    else:
        tolerance = max(abs(expected) / 50, Decimal(10) ** expected.as_tuple().exponent)
    return abs(Decimal(printed) - expected) <= tolerance


def agrees(stated, printed):
    tokens = TOKEN.findall(printed)
    ends = {0}  # how many printed tokens the stated ones so far can account for
    for each in TOKEN.findall(stated):
        if each == "...":
            ends = set(range(min(ends, default=len(tokens) + 1), len(tokens) + 1))
        else:
            ends = {n + 1 for n in ends if n < len(tokens) and token_agrees(each, tokens[n])}
    return len(tokens) in ends


def faults_of(program, name="example"):
    """Run a program, and describe each print that does not give the result that it states."""
    outputs = defaultdict(io.StringIO)

    def record(*values, **options):
        print(*values, **options, file=outputs[inspect.currentframe().f_back.f_lineno])

    exec(compile(program, name, "exec"), {"print": record})
    faults = []
    for line, stated in sorted(stated_results(program).items()):
        printed = outputs[line].getvalue()
        if not stated.replace("...", "").strip():
            faults.append(f"{name}:{line} states no result, and prints {printed!r}")
        elif not agrees(stated, printed):
            faults.append(f"{name}:{line} states {stated!r}, but prints {printed!r}")
    return faults


@pytest.mark.parametrize("page", [p for p in PAGES if python_of(p)], ids=lambda p: p.name)
def test_python_examples_print_what_they_state(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert stated_results(python_of(page))
    faults = faults_of(python_of(page), page.name)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("program", "is_right"),
    [
        ("print(0.9551, [1, 'a'])  # 0.96 [1, 'a']", True),
        ("print(0.93)  # 0.96", False),
        ("print(-0.96)  # 0.96", False),
        ("print(float('nan'))  # 0.96", False),
        ("print(3e-9)  # 0.000", True),
        ("print(179)  # 178", False),
        ("print(179)  # about 170", True),
        ("print(199)  # about 170", False),
        ("print('a b c 1')  # a ... 1", True),
        ("print('a b c 1')  # x ... 1", False),
        ("print('a b')  # a", False),
        ("print('#')\n# #", True),
        ("print(\n    1,\n)  # 1", True),
        ("for n in 1, 2:\n    print(n)\n    # 1\n    # 2", True),
        ("for n in 1, 2:\n    print(n)  # 1", False),
        ("print(1)  # 2\nprint(2)  # 1", False),
        ("if False:\n    print(1)  # 1", False),
        ("print(1)", False),
        ("print(1)\n\n# 1", False),
        ("print(1)  # ...", False),
    ],
)
def test_a_wrong_or_missing_result_is_noticed(program, is_right):
    assert (not faults_of(program)) == is_right


def write_texts_and_images():
    table = tickets(75).set_axis(["text", "label"], axis=1)
    table.to_csv("tickets.csv", index=False)
    tickets(5, seed=1)["message"].rename("text").to_csv("inbox.csv", index=False)
    tickets(3, ["loan"]).set_axis(table.columns, axis=1).to_csv("new-queue.csv", index=False)
    judged = tickets(240, seed=2)["message"].to_numpy().reshape(-1, 2, 3)
    first, second = judged[:, 0].ravel(), judged[:, 1, [0, 2, 1]].ravel()
    pairs = pd.DataFrame({"first": first, "second": second, "duplicate": [1, 0, 0] * 40})
    pairs.to_csv("pairs.csv", index=False)
    pairs.iloc[:3, :2].to_csv("candidates.csv", index=False)
    draw_shapes("faces", 4, ["bar", "disc", "ring", "frame"])
    Path("party").mkdir()
    for number, path in enumerate(sorted(Path("faces").glob("*/0-0.png"))):
        shutil.copy(path, f"party/{number}.png")
    Path("photo-pairs.csv").write_text("left,right\nparty/0.png,party/1.png\n")


def write_records():
    own, supplier, matches = catalogues(45)
    tables = {"shop": own, "supplier": supplier, "january": own[:5]}
    tables |= {"customers": customers(30, 10)[0], "known": pd.DataFrame(sorted(matches)[:5])}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def write_clicks_and_tags():
    products, clicks = shop(12)
    tables = {"products": products, "clicks": clicks[::2], "later-clicks": clicks[1::2]}
    for name, table in (tables | {"tagged": tagged(60)}).items():
        table.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands_run(page, run):
    for seed, name in enumerate(["train.csv", "test.csv"]):
        X, y = signal_among_noise(90, seed=seed)
        pd.DataFrame(X).assign(letter=["ABC"[code] for code in y]).to_csv(name, index=False)
    if page.name == "walkthroughs.md":
        write_texts_and_images()
    if page.name in ("README.md", "linking.md"):
        write_records()
    if page.name == "README.md":
        tickets(30)[["message"]].to_csv("faq.csv", index=False)
    if page.name in ("search.md", "tags.md"):
        write_clicks_and_tags()
    for command in commands(page):
        outcome = run(*command)
        assert (outcome.status, outcome.err) == (0, "")


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
