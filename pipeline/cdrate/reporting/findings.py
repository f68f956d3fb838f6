"""Fits in plain words."""

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from cdrate.foundation.wording import rounded, slope_text
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.fit import TOO_FEW_RUNS, Fit
from cdrate.rates.groups import label_text
from cdrate.rates.sample_size import SampleSize
from cdrate.rates.verdict import (
    INCONCLUSIVE,
    MATCHES,
    NOT_A_POWER_LAW,
    NOT_CONVERGED,
    SLOPE_ONLY,
    SLOWER,
)
from cdrate.reporting.agreement import Agreement, either, has_rate, telling_labels
from cdrate.reporting.view import Finding

MOST_REMARKS = 3
NOT_TIGHT = ", which holds and is not tight"


def quoted(agreed: list[Agreement], most: int) -> list[Agreement]:
    """Return what a headline of so many sentences states: the main variable's findings, then the next one's."""
    if not agreed:
        return []
    main = [each for each in agreed if each.first.of == agreed[0].first.of]
    most = max(most, len(agreed[0].first.curve.scales))
    return agreed[: min(most, len(main) + 1)] if len(main) <= most else main[: most - 1]


def headline(agreed: list[Agreement], most: int = 3) -> str:
    """State the findings in at most so many sentences, and count the main variable's other verdicts."""
    shown = quoted(agreed, most)
    sentences = [_sentence(each, shown[:at]) for at, each in enumerate(shown)]
    rest = [each for each in agreed[len(shown) :] if each.first.of == agreed[0].first.of]
    tally = Counter(fit.verdict for each in rest for fit in each.fits)
    if tally:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common())
        sentences.append(f"The verdicts of the other groups are {counts}.")
    return " ".join(sentences)


def _sentence(agreement: Agreement, earlier: list[Agreement]) -> str:
    fit = agreement.first
    meaning = fit.claim.caption(fit.of).partition(": ")[2]
    is_new = not fit.loss and all(each.first.of != fit.of for each in earlier)
    name = f"{fit.name} ({meaning})" if meaning and is_new else fit.name
    text = agreement.where + _statement(agreement, f"the {fit.statistic.in_words} of {name}")
    if any(each.is_not_tight for each in earlier):
        text = text.replace(NOT_TIGHT, " too")
    caveats = list(fit.alerts)
    if caveats and earlier and earlier[-1].first.alerts == fit.alerts:
        caveats = ["the same caveat holds"]
    if fit.bend and has_rate(fit):
        caveats.append("a straight line fails its test of fit")
    if fit.bend and fit.shape.other_form:
        caveats.append(_for_one(agreement, lambda each: each.shape.explanation))
    if caveats:
        text += f"; {'but ' if has_rate(fit) else ''}{'; '.join(caveats)}"
    return capitalised(text)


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
        return _why_inconclusive(agreement, quantity)
    if fit.verdict == NOT_A_POWER_LAW:
        floors = [each.shape.floor.c.value for each in agreement.fits if each.levels_off]
        shape = "bends"
        if len(floors) == len(agreement.fits):
            shape = "levels off at " + " to ".join(
                dict.fromkeys(f"{f(floors):.2g}" for f in (min, max))
            )
        return f"{quantity} {shape} {onward}, so its average slope, {slopes}, is no rate"
    text = _trend(agreement, quantity)
    if fit.tuning and not math.isnan(fit.best_slope.value):
        best = agreement.slopes(of=lambda each: each.best_slope)
        text += f", while the best {fit.tuning.name} has a slope of {best}"
    if fit.verdict == SLOPE_ONLY:
        return f"{text}, with no bound to compare"
    bound = fit.scale.formula(fit.bound)
    if fit.verdict == MATCHES:
        return f"{text}{':' if fit.tuning else ','} {'the error' if fit.tuning else 'which'} agrees with {bound}"
    if fit.verdict == SLOWER:
        return f"{text}: slower than {bound} over this range"
    if any(each.judgement.flattens for each in agreement.fits):
        return f"{text}: faster than {bound} over this range, though the curve is flattening"
    return f"{text}: faster than {bound}{NOT_TIGHT if agreement.is_not_tight else ''}"


def _onward(fit: Fit) -> str:
    """Say which way the axis runs, and which others are held fixed."""
    fixed = " and ".join(scale.name for scale in fit.curve.scales[1:])
    return fit.scale.onward + (f" at a fixed {fixed}" if fixed else "")


def _trend(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    scale = fit.scale
    slope = "a slope" if scale.is_power else "an exponential slope"
    divided = f" once {scale.log_formula} is divided out," if scale.log_power else ""
    return f"{quantity}{',' * bool(divided)}{divided} {fit.trend} {_onward(fit)}, at {slope} of {agreement.slopes()}"


def _values(agreement: Agreement, quantity: str) -> str:
    """Give the statistic itself, at the last size, for a study whose question is no rate."""
    fits = [fit for fit in agreement.fits if fit.curve.runs.any()]
    first = fits[0]
    last = np.flatnonzero(first.curve.runs)[:: first.scale.direction][-1]
    is_last = np.arange(len(first.curve.x)) == last
    fits = [
        fit for fit in fits if np.array_equal(fit.curve.x, first.curve.x) and fit.curve.runs[last]
    ]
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


def _why_inconclusive(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    if fit.objection:
        return f"{_trend(agreement, quantity)}, on which no verdict is given"
    if not any(each.counts.used for each in agreement.fits):
        return f"no run has a finite value of {fit.name} to fit"
    if not asks_for_a_rate(fit):
        return _values(agreement, quantity)
    if not all(each.judgement.has_enough for each in agreement.fits):
        causes = [reason for reason in fit.left_out if reason != TOO_FEW_RUNS]
        return (
            f"there is too little data for a rate of {quantity} {_onward(fit)}: it needs three values of {fit.along} "
            f"or more, with {fit.statistic.fewest_seeds:,} runs each"
        ) + "".join(f"; at some points {cause}" for cause in causes)
    reach, slope = fit.judgement.reach, fit.slope
    rivals = [each for each in (fit.bound - reach, fit.bound + reach) if not slope.side(each)]
    text = _trend(agreement, quantity)
    if not rivals or slope.side(fit.bound):
        return f"{text}, which is neither clearly {slope_text(fit.bound)} nor clearly apart from it"
    text += (
        f", which cannot tell {slope_text(fit.bound)} from {either(list(map(slope_text, rivals)))}"
    )
    width = max(each.slope.high - each.slope.low for each in agreement.fits)
    if not math.isfinite(width):
        return text
    # Enough for the whole interval to fit twice between the bound and a rival.
    needed = int(fit.curve.runs.max()) * max((2 * width / reach) ** 2, 2)
    return f"{text}; about {rounded(needed)} seeds would settle it"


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
    if fit.bend:
        details.append(_for_one(agreement, lambda each: each.bend))
    # A remark may end in a count of runs, which differs from group to group.
    remarks: dict[str, dict[Fit, str]] = {}
    for each in agreement.fits:
        for remark in each.remarks:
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
    sizes = fit.curve.x[fit.convergence.unconverged]
    where = f"{fit.along} = {sizes[0]:,}"
    if len(sizes) > 1:
        where = f"{len(sizes)} values of {fit.along}, from {sizes[0]:,} to {sizes[-1]:,}"
    because = f", as {fit.convergence.remedy}" if fit.convergence.remedy else ""
    return f"the runs fall short at {where}{because}"
