"""The metric kernel's boosted trees, as one ``TreeEnsembleRegressor``."""

import numpy as np

from marginlearn.kernels._trees import Forest
from marginlearn.model.exporting.graph import ML, Value

_FLOAT32_BITS = 23


def forest_scores(rows: Value, forest: Forest) -> Value:
    """Return what ``forest.predict`` does.

    The operator compares and sums in float64, but rounds its results to float32. So each leaf has
    two parts: one on a grid so coarse that float32 holds any sum of them, and the small remainder.
    """
    n_outputs, is_split = len(forest.offsets), forest.columns >= 0
    sizes = 1 + 2 * is_split.sum(axis=1, keepdims=True)  # The rest of a tree's row is padding.
    trees, nodes = np.nonzero(np.arange(is_split.shape[1]) < sizes)
    is_leaf, values = ~is_split[trees, nodes], forest.values[trees, nodes]
    children, leaves = forest.children[trees, nodes].astype(np.int64), values[is_leaf]
    largest_sum = np.where(is_split, 0, abs(forest.values)).max(axis=1).sum()
    step = 2.0 ** (np.frexp(largest_sum)[1] - _FLOAT32_BITS)
    coarse, outputs = np.round(leaves / step) * step, trees[is_leaf] % n_outputs
    sums = rows.op(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=2 * n_outputs,
        nodes_treeids=trees.tolist(),
        nodes_nodeids=nodes.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=forest.columns[trees, nodes].clip(0).tolist(),
        nodes_values_as_tensor=np.where(is_leaf, 0.0, values),
        nodes_truenodeids=np.where(is_leaf, 0, children).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, children + 1).tolist(),
        target_treeids=trees[is_leaf].repeat(2).tolist(),
        target_nodeids=nodes[is_leaf].repeat(2).tolist(),
        target_ids=np.column_stack([outputs, outputs + n_outputs]).ravel().tolist(),
        target_weights_as_tensor=np.column_stack([coarse, leaves - coarse]).ravel(),
    ).astype(float)
    return sums.columns(0, n_outputs) + sums.columns(n_outputs, 2 * n_outputs) + forest.offsets
