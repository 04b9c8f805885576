"""Deep Ranking on Omniglot: the same character first, then the same alphabet, then the rest."""

import numpy as np
from matplotlib import pyplot as plt

from marginlearn.deep import DeepMetric
from marginlearn.evaluation import class_disjoint_split, triplet_accuracy

import images

options = images.arguments(__doc__, steps=1200)
drawings, characters, alphabets = images.omniglot(options.data, 28)
train, test = class_disjoint_split(characters, 1 / 4)

# An alphabet is a category. A drawing has 19 of its own character, and hundreds of others.
pairs = np.argwhere(np.triu(alphabets[train, None] == alphabets[train], 1))
relevance = np.where(np.ptp(characters[train][pairs], axis=1) == 0, 1, 0.01)

spaces = {"Pixels": drawings[test].reshape(len(test), -1)}
for name, network in [("Single scale", "conv"), ("Multiscale", "multiscale")]:
    ranker = DeepMetric(
        network,
        max_steps=options.steps,
        batch_size=144,
        augment=True,
        validation_fraction=0,
        verbose=True,
    )
    ranker.fit_pairs(drawings[train], pairs, relevance, categories=alphabets[train])
    spaces[name] = ranker.transform(drawings[test])

# Between unseen drawings, 2 stands for one character, 1 for one alphabet, and 0 for neither.
levels = sum(each[test, None] == each[test] for each in (characters, alphabets))
np.fill_diagonal(levels, -1)
random = np.random.default_rng(0)


def draw_triplets(closer: int, farther: int) -> np.ndarray:
    anchors = np.repeat(np.flatnonzero((levels == 1).any(axis=1)), 10)
    others = [
        [random.choice(np.flatnonzero(levels[anchor] == level)) for anchor in anchors]
        for level in (closer, farther)
    ]
    return np.column_stack([anchors, *others])


tasks = {
    "character before alphabet": draw_triplets(2, 1),
    "alphabet before rest": draw_triplets(1, 0),
}
queries = random.choice(len(test), 6, replace=False)
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for ax, (name, space) in zip(axes, spaces.items(), strict=True):
    scores = [f"{task} {triplet_accuracy(space, rows):.1%}" for task, rows in tasks.items()]
    print(f"{name}: {', '.join(scores)}")
    ranked = np.linalg.norm(space - space[queries, None], axis=2).argsort(axis=1)[:, :8]
    tints = np.array([[1, 0.8, 0.8], [1, 1, 0.7], [0.75, 1, 0.75], [1, 1, 1]])
    tiles = (1 - drawings[test][ranked, ..., None]) * tints[
        levels[queries[:, None], ranked], None, None
    ]
    ax.imshow(np.vstack([np.hstack(row) for row in tiles]))
    ax.set(title=name, xticks=[], yticks=[])
figure.supxlabel(
    "A query and its nearest drawings: green for its character, yellow its alphabet, red neither",
    fontsize="medium",
)
figure.savefig(options.out / "deep_ranking.png", dpi=80)
