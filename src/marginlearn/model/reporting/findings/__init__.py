"""Gather what the report shows. Each file finds the parts for one kind of answer."""

from collections.abc import Callable
from dataclasses import replace

from marginlearn.model.methods.heads import CLASSES, NUMBERS, TAGS
from marginlearn.model.reporting import sentences
from marginlearn.model.reporting.findings import classes, collection, numbers, pairs, rankings, tags
from marginlearn.model.reporting.findings.catalog import Catalog
from marginlearn.model.reporting.findings.learning import training_curve
from marginlearn.model.reporting.findings.scored import Scored
from marginlearn.model.state.fitted import FittedModel, Result
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.supervision import KINDS
from marginlearn.model.supervision.protocol import Evaluation
from marginlearn.report import _findings as shown

_PARTS_FOR: dict[str | None, Callable[[shown.Findings, Scored], shown.Findings]] = {
    CLASSES: classes.with_parts,
    NUMBERS: numbers.with_parts,
    TAGS: tags.with_parts,
}


def of_scores(fitted: FittedModel, evaluation: Evaluation, result: Result) -> shown.Findings:
    """Find how a model did on the examples that it was scored on."""
    catalog, pipeline = Catalog(fitted.schema, evaluation.pipeline.encoder), evaluation.pipeline
    page = shown.Findings(
        method=sentences.method_in_words(fitted),
        headline=sentences.headline(fitted, result),
        scored=sentences.scored(result),
        items=catalog.items,
        is_learned=pipeline.metric is not None,
        scores=_score_cards(result),
        cautions=sentences.cautions(fitted, result),
        choice=sentences.choice(fitted),
        curve=training_curve(pipeline),
    )
    scored = Scored(evaluation, catalog, fitted.seed)
    if evaluation.predictions is not None:
        return _PARTS_FOR[pipeline.predicts](page, scored)
    if evaluation.supervision.answered_queries() is None:
        return pairs.with_parts(page, scored)
    page = rankings.with_parts(page, scored)
    if KINDS[fitted.task.kind].is_supervised:
        return page
    page = replace(page, method=KINDS[fitted.task.kind].usage())
    return collection.with_parts(page, collection.Collection(fitted, pipeline.gallery, catalog))


def of_items(fitted: FittedModel, items: Gallery | None = None) -> shown.Findings:
    """Find what some items, or else the stored ones, are like. Nothing is scored."""
    catalog = Catalog(fitted.schema, fitted.pipeline.encoder)
    found = collection.Collection(fitted, items or fitted.stored.gallery, catalog)
    page = shown.Findings(
        method=KINDS[fitted.task.kind].usage(),
        headline=found.headline(),
        scored=found.counted(),
        items=catalog.items,
        searches=found.searches(),
    )
    return collection.with_parts(page, found)


def _score_cards(result: Result) -> list[dict[str, str | None]]:
    """Add the baseline's score where the rival's, being the model's own, says nothing."""
    cards, scores = [], result.scores
    for key, gain in zip(result.gains, sentences.gains(result), strict=True):
        own, baseline = scores["model"][key], scores["baseline"][key]
        is_own_rival = own == scores["best_unlearned"][key] and own != baseline
        cards.append(
            vars(gain) | {"baseline": sentences.formatted(key, baseline) if is_own_rival else None}
        )
    return cards
