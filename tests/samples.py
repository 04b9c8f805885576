"""Seeded data for the tests."""

import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw


def blobs(n=90, d=4, n_classes=3, *, apart=1.5, seed=0):
    """Overlapping classes with correlated features."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = apart * random.standard_normal((n_classes, d))[y] + random.standard_normal((n, d))
    return X @ (np.eye(d) + 0.3 * random.standard_normal((d, d))), y


def signal_among_noise(n=300, n_noise=8, seed=0):
    """Only the first feature tells the classes apart, so Euclidean neighbours are poor."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % 3
    signal = y + 0.15 * random.standard_normal(n)
    return np.column_stack([signal, 2 * random.standard_normal((n, n_noise))]), y


def rings(n=600, n_noise=4, seed=0):
    """Two concentric rings beside columns of noise that are as wide as they are."""
    random = np.random.default_rng(seed)
    y, angles = np.arange(n) % 2, random.uniform(0, 2 * np.pi, n)
    radii = 1 + y + 0.15 * random.standard_normal(n)
    noise = random.standard_normal((n, n_noise))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), noise]), y


def fruit(n=60, seed=0):
    """A table with text labels, numbers and a category."""
    random = np.random.default_rng(seed)
    kind = np.arange(n) % 3
    return pd.DataFrame(
        {
            "kind": np.array(["apple", "pêche", "plum"])[kind],
            "weight": (900 + 150 * kind + 60 * random.standard_normal(n)).round(1),
            "acidity": (kind - 1 + 0.5 * random.standard_normal(n)).round(2),
            "skin": random.choice(["smooth", "rough"], n),
        }
    )


def peak_megabytes(work):
    """The most that NumPy and Python held at once while ``work`` ran."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


TOPICS = {
    "card": ["card", "pin", "chip", "blocked", "swallowed"],
    "refund": ["refund", "return", "money", "back", "merchant"],
    "transfer": ["transfer", "wire", "iban", "abroad", "pending"],
    "account": ["account", "close", "address", "password", "login"],
    "loan": ["loan", "interest", "mortgage", "borrow", "repay"],
    "travel": ["travel", "currency", "exchange", "holiday", "euros"],
}


def tickets(n=60, topics=3, seed=0):
    """Texts of two words of their topic among words that all topics share."""
    random = np.random.default_rng(seed)
    filler = ["please", "help", "today", "again", "really", "need", "thanks", "hello", "now", "why"]
    names = list(TOPICS)[:topics] if isinstance(topics, int) else topics
    labels = [names[row % len(names)] for row in range(n)]
    words = [
        [*random.choice(TOPICS[label], 2, False), *random.choice(filler, 3)] for label in labels
    ]
    return pd.DataFrame(
        {"message": [" ".join(random.permutation(w)) for w in words], "topic": labels}
    )


def embeddings(n=400, n_classes=8, seed=0, first_class=0):
    """Classes differ along 8 axes of 40. Four others carry a nuisance that all classes share."""
    centres = np.pad(np.random.default_rng(99).standard_normal((1000, 8)), [(0, 0), (0, 32)])
    y = first_class + np.arange(n) % n_classes
    spread = np.repeat([0.35, 1.5, 0.1], [8, 4, 28])
    return centres[y] + spread * np.random.default_rng(seed).standard_normal((n, 40)), y


def judged_pairs(y, n=600, seed=0):
    """Pairs of row numbers, about half of one class, in which few rows come twice."""
    random = np.random.default_rng(seed)
    a = random.permutation(len(y))[:n]
    b = np.array([random.choice(np.flatnonzero((y == y[row]) == (row % 3 == 0))) for row in a])
    return pd.DataFrame({"a": a, "b": b, "same": y[a] == y[b]})


def draw_shapes(folder, n=6, shapes=("bar", "disc", "ring"), seed=0):
    """A subfolder of PNG files of many sizes for each shape."""
    random = np.random.default_rng(seed)
    for shape, number in itertools.product(shapes, range(n)):
        side, (x, y) = int(random.integers(40, 80)), random.uniform(0.15, 0.25, 2)
        image = Image.new("RGB", (side, side), "white")
        box = [side * each for each in (x, y, x + 0.6, y + (0.15 if shape == "bar" else 0.6))]
        draw = ImageDraw.Draw(image)
        outline = draw.ellipse if shape in ("disc", "ring") else draw.rectangle
        outline(box, fill=None if shape in ("ring", "frame") else "navy", outline="navy", width=4)
        (Path(folder) / shape).mkdir(parents=True, exist_ok=True)
        image.save(Path(folder, shape, f"{seed}-{number}.png"))
    return Path(folder)


def invented_words(random, n, letters="abcdefghiklmnoprstuvz", length=6):
    return ["".join(each) for each in random.choice([*letters], (n, length))]


def mistyped(random, text):
    place = random.integers(len(text))
    return text[:place] + text[random.integers(len(text))] + text[place + 1 :]


def customers(n=150, n_copies=60, seed=0, **alphabet):
    """Return people, of whom the last are mistyped copies of the first, and each row's person."""
    random = np.random.default_rng(seed)
    pools = {"given": n // 4, "family": n // 2, "street": n, "city": 8}
    table = pd.DataFrame(
        {
            name: random.choice(invented_words(random, size + 2, **alphabet), n)
            for name, size in pools.items()
        }
    )
    table["born"] = (np.datetime64("1950-01-01") + random.integers(20_000, size=n)).astype(str)
    table["phone"] = random.integers(10**8, 10**9, n).astype(str)
    people = np.append(np.arange(n), random.integers(max(1, n_copies * 2 // 3), size=n_copies))
    table = table.iloc[people].reset_index(drop=True)
    for row in range(n, len(table)):
        wrong, blank = random.permutation(["given", "family", "street", "city", "phone"])[:2]
        table.loc[row, [wrong, blank]] = mistyped(random, table.loc[row, wrong]), ""
    return table, people


def catalogues(n=120, shared=0.8, seed=0):
    """Return a shop's and a supplier's products, in families of three, and the matches."""
    random = np.random.default_rng(seed)
    family = np.arange(n) // 3
    brand, line, kind = (
        random.choice(invented_words(random, size), n)[family] for size in (8, n, 12)
    )
    series = np.array(invented_words(random, n, length=2))[family]
    number, price = random.permutation(9000)[:n] + 1000, random.integers(10, 900, n) + 0.99
    shop = pd.DataFrame({"sku": [f"s{each}" for each in range(n)], "price": price})
    shop["name"] = [
        f"{b} {w} {k} {s}-{c}"
        for b, w, k, s, c in zip(brand, line, kind, series, number, strict=True)
    ]
    supplier = pd.DataFrame(
        {"sku": [f"p{each}" for each in range(n)], "price": (0.9 * price).round(2)}
    )
    supplier["name"] = [
        f"{s}{c} {k} by {b}".upper() for b, k, s, c in zip(brand, kind, series, number, strict=True)
    ]
    is_shared = random.random(n) < shared
    matches = {(f"s{each}", f"p{each}") for each in np.flatnonzero(is_shared)}
    is_even = np.arange(n) % 2 == 0
    supplier = supplier[is_shared | ~is_even].sample(frac=1, random_state=0)
    return (
        shop[is_shared | is_even].reset_index(drop=True),
        supplier.reset_index(drop=True),
        matches,
    )


def link_set(links):
    return set(zip(links["left"], links["right"], strict=True))


def f1_of(found, true):
    return 2 * len(found & true) / (len(found) + len(true))


def made_up_words(n, seed=0):
    random = np.random.default_rng(seed)
    return ["".join(letters) for letters in random.choice(list("abcdefghiklmnoprstuvw"), (n, 6))]


def shop(n=40, seed=0):
    """Products, and clicks by customers who have a word of their own for each."""
    random, words = np.random.default_rng(seed), made_up_words(2 * n + 30)
    names, nicknames, filler = words[:n], words[n : 2 * n], words[2 * n :]
    documents = pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(n)],
            "text": [" ".join([name, *random.choice(filler, 8)]) for name in names],
            "aisle": random.choice(["Garden", "Tools", "Toys"], n),
        }
    )
    clicked = np.repeat(np.arange(n), 5)
    queries = [f"{nicknames[row]} {' '.join(random.choice(filler, 2))}" for row in clicked]
    return documents, pd.DataFrame({"query": queries, "id": documents["id"].to_numpy()[clicked]})


def tagged(n=200, seed=0):
    """A table in which each of three tags follows from one number, but for some noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.standard_normal((n, 3)).round(3), columns=["x", "y", "z"])
    marks = table.to_numpy() + 0.3 * random.standard_normal((n, 3)) > [0, 0.5, 1]
    return table.assign(tags=[";".join(np.array(["big", "red", "tall"])[row]) for row in marks])
