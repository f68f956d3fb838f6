"""Fits in plain words."""

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from cdrate.rates import notes
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.fit import Fit
from cdrate.rates.groups import label_text
from cdrate.rates.sample_size import SampleSize
from cdrate.rates.verdict import (
    INCONCLUSIVE,
    MATCHES,
    NOT_A_POWER_LAW,
    NOT_CONVERGED,
    SLOPE_ONLY,
    SLOWER,
    has_enough,
)
from cdrate.reporting.agreement import Agreement, range_text, telling_labels
from cdrate.reporting.view import MOST_QUOTED, Finding

MOST_REMARKS = 3
NOT_TIGHT = ", which holds and is not tight"


def quoted(agreed: list[Agreement]) -> list[Agreement]:
    """Return what a headline states: the main variable's findings, then the next one's."""
    if not agreed:
        return []
    main = [each for each in agreed if each.first.of == agreed[0].first.of]
    most = max(MOST_QUOTED, len(agreed[0].first.curve.scales))
    return agreed[: min(most, len(main) + 1)] if len(main) <= most else main[: most - 1]


def headline(agreed: list[Agreement]) -> list[str]:
    """State the first findings, each with its caveats, and count the main variable's other verdicts."""
    shown = quoted(agreed)
    sentences = [text for at, each in enumerate(shown) for text in _sentences(each, shown[:at])]
    rest = [each for each in agreed[len(shown) :] if each.first.of == agreed[0].first.of]
    tally = Counter(fit.verdict for each in rest for fit in each.fits)
    if tally:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common())
        sentences.append(f"The verdicts of the other groups are {counts}.")
    return sentences


def _sentences(agreement: Agreement, earlier: list[Agreement]) -> list[str]:
    fit = agreement.first
    statement = agreement.where + _statement(
        agreement, f"the {fit.statistic.in_words} of {fit.name}"
    )
    if any(each.is_not_tight for each in earlier):
        statement = statement.replace(NOT_TIGHT, " too")
    caveats = list(fit.alerts)
    if caveats and earlier and earlier[-1].first.alerts == fit.alerts:
        caveats = ["the same caveat holds"]
    if notes.why_inconclusive(fit) and has_enough(fit.curve):
        caveats.append(_for_one(agreement, notes.why_inconclusive))
    if fit.verdict != NOT_CONVERGED and fit.shape.other_form:
        caveats.append(_for_one(agreement, lambda each: each.shape.explanation))
    return [capitalised(text) for text in (statement, *caveats)]


def finding(agreement: Agreement) -> Finding:
    fit = agreement.first
    sentence = _statement(agreement, f"the {fit.statistic.in_words}")
    axis = f"along {fit.along}" if fit.curve.is_joint else ""
    subject = ", ".join(filter(None, [fit.name, axis, agreement.groups]))
    details = tuple(capitalised(text) for text in _details(agreement))
    return Finding(fit.verdict, subject, capitalised(sentence), details)


def capitalised(text: str) -> str:
    """As a sentence. A symbol or a setting's name keeps its case."""
    first_word, _, rest = text.partition(" ")
    is_a_name = not first_word.isalpha() or rest.startswith("=")
    return f"{text if is_a_name else text[0].upper() + text[1:]}."


def _statement(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    slopes = agreement.slopes(with_intervals=fit.verdict != NOT_CONVERGED)
    onward = _onward(fit)
    if fit.verdict == NOT_CONVERGED:
        cause = f" (cause: {fit.convergence.cause})" if fit.convergence.cause else ""
        no_rate = f", so the slope of {fit.name} {onward}, {slopes}, is no rate" if slopes else ""
        if not asks_for_a_rate(fit) and any(each.counts.used for each in agreement.fits):
            return f"{_values(agreement, quantity)}, but the runs had not converged{cause}"
        return f"the runs had not converged{cause}{no_rate}"
    if fit.verdict == INCONCLUSIVE:
        return _without_a_verdict(agreement, quantity)
    if fit.verdict == NOT_A_POWER_LAW:
        floors = [each.shape.floor.c.value for each in agreement.fits if each.levels_off]
        all_level = len(floors) == len(agreement.fits)
        shape = f"levels off at {range_text(floors, '.2g')}" if all_level else "bends"
        return f"{quantity} {shape} {onward}, so it has no rate"
    text = _trend(agreement, quantity)
    if fit.tuning and not math.isnan(fit.best_slope.value):
        best = agreement.slopes(of=lambda each: each.best_slope)
        text += f", while the best {fit.tuning.name} has a slope of {best}"
    if fit.verdict == SLOPE_ONLY:
        return f"{text}, with no bound to compare"
    bound = fit.scale.formula(fit.bound)
    if fit.verdict == MATCHES:
        return f"{text}{':' if fit.tuning else ','} {'the error' if fit.tuning else 'which'} agrees with {bound}"
    if fit.scale.direction * fit.bound > 0:  # the bound is one on growth
        pace = "quickly" if fit.verdict == SLOWER else "slowly"
        return f"{text}: it grows more {pace} than {bound}"
    if fit.verdict == SLOWER:
        falls = fit.scale.direction * fit.slope.value < 0
        return f"{text}: slower than {bound}" if falls else f"{text}, against the bound {bound}"
    return f"{text}: faster than {bound}{NOT_TIGHT if agreement.is_not_tight else ''}"


def _onward(fit: Fit) -> str:
    """Say which way the axis runs, and which others are held fixed."""
    fixed = " and ".join(scale.name for scale in fit.curve.scales[1:])
    return fit.scale.onward + (f" at a fixed {fixed}" if fixed else "")


def _trend(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    scale = fit.scale
    slope = "a slope" if scale.is_power else "an exponential slope"
    divided = f", once {scale.log_formula} is divided out," if scale.log_power else ""
    return (
        f"{quantity}{divided} {notes.trend(fit)} {_onward(fit)}, at {slope} of {agreement.slopes()}"
    )


def _values(agreement: Agreement, quantity: str) -> str:
    """Give the statistic itself, at the last size, for a study whose question is no rate."""
    fits = [fit for fit in agreement.fits if fit.curve.runs.any()]
    first = fits[0]
    last = np.flatnonzero(first.curve.runs)[:: first.scale.direction][-1]
    is_last = np.arange(len(first.curve.x)) == last
    alike = [fit for fit in fits if np.array_equal(fit.curve.x, first.curve.x)]
    fits = [fit for fit in alike if fit.curve.runs[last]]
    fits.sort(key=lambda fit: fit.curve.points[last])

    def value(fit: Fit) -> str:
        point = fit.curve.point(last)
        ends = f" ({fit.level:.0%} interval {point.low:.3g} to {point.high:.3g})"
        return f"{point.value:.3g}{'' if math.isnan(point.low) else ends}"

    text = f"at {first.places(is_last)} {quantity}"
    if len(fits) == 1:
        return f"{text} is {value(fits[0])}"
    least, most = (f"{value(fit)} with {telling_labels(fit, fits)}" for fit in (fits[0], fits[-1]))
    return f"{text} runs from {least} to {most}"


def _without_a_verdict(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    if not any(each.counts.used for each in agreement.fits):
        return f"no run has a finite value of {fit.name} to fit"
    if not asks_for_a_rate(fit):
        return _values(agreement, quantity)
    if not has_enough(fit.curve):
        return f"there is too little data for a rate of {quantity}: {notes.why_inconclusive(fit)}"
    return f"{_trend(agreement, quantity)}, on which no verdict is given"


def asks_for_a_rate(fit: Fit) -> bool:
    """Whether the study's grid has enough sizes for one."""
    return any(len(np.unique(x)) >= FEWEST_POINTS for x in fit.curve.coordinates)


def size_finding(size: SampleSize) -> Finding:
    fit = size.fit
    quantity = f"the {fit.statistic.in_words} of {fit.name}"
    if fit.is_of_a_share:
        quantity = f"the share of runs with {fit.name} = 1"
    value, low, high = (f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in size.size)
    text = f"{quantity} reaches {size.target:g} at {fit.along} = {value}"
    if math.isnan(size.size.value):
        text = f"no {fit.along} was found at which {quantity} reaches {size.target:g}"
    elif not math.isnan(size.size.low + size.size.high):
        text += f" ({fit.level:.0%} interval {low} to {high})"
    labels = label_text(fit.group.labels)
    text = "; ".join(filter(None, [f"with {labels}, {text}" if labels else text, size.note]))
    return Finding("", ", ".join(filter(None, [fit.name, labels])), capitalised(text))


def _details(agreement: Agreement) -> list[str]:
    fit = agreement.first
    details = list(fit.alerts)
    if fit.verdict == NOT_CONVERGED:
        details.append(_for_one(agreement, _why_stuck))
    for text_of in (notes.why_inconclusive, notes.bend):
        if text_of(fit) and asks_for_a_rate(fit):
            details.append(_for_one(agreement, text_of))
    # A remark may end in a count of runs, which differs from group to group.
    remarks: dict[str, dict[Fit, str]] = {}
    for each in agreement.fits:
        for remark in notes.remarks(each):
            remarks.setdefault(re.sub(r" \([\d,]+ runs?\)$", "", remark), {})[each] = remark
    for gist in sorted(remarks, key=lambda gist: -len(remarks[gist]))[:MOST_REMARKS]:
        texts = list(remarks[gist].values())
        text = texts[0] if len(set(texts)) == 1 else f"{gist} (some runs)"
        if len(texts) < len(agreement.fits):
            text = Agreement(list(remarks[gist]), agreement.fits).where + text
        details.append(text)
    if len(remarks) > MOST_REMARKS:
        details.append("the table of notes has the rest")
    return details


def _for_one(agreement: Agreement, text_of: Callable[[Fit], str]) -> str:
    """What holds for the first fit, with its labels unless it holds for all."""
    text = text_of(agreement.first)
    if all(text_of(fit) == text for fit in agreement.fits):
        return text
    return f"with {telling_labels(agreement.first, agreement.everyone)}, for example, {text}"


def _why_stuck(fit: Fit) -> str:
    sizes = fit.curve.x[fit.convergence.unconverged & fit.curve.is_in_window]
    where = f"{fit.along} = {sizes[0]:,}"
    if len(sizes) > 1:
        where = f"{len(sizes)} values of {fit.along}, from {sizes[0]:,} to {sizes[-1]:,}"
    because = f", as {fit.convergence.remedy}" if fit.convergence.remedy else ""
    return f"the runs fall short at {where}{because}"
