"""Fits in plain words."""

import math
import re
from collections import Counter
from collections.abc import Callable

from cdrate.foundation.wording import counted, rounded, slope_text
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.fit import Fit
from cdrate.rates.verdict import (
    FASTER,
    INCONCLUSIVE,
    MATCHES,
    NOT_A_POWER_LAW,
    NOT_CONVERGED,
    RIVAL_RATIO,
    SLOPE_ONLY,
)
from cdrate.reporting.agreement import Agreement, has_rate
from cdrate.reporting.view import Finding

SLIGHT = 0.01
MOST_REMARKS = 3
NOT_TIGHT = ", which holds and is not tight"


def headline(agreed: list[Agreement], most: int = 3) -> str:
    """In at most so many sentences: the main variable's findings, and if there is room the next one's."""
    if not agreed:
        return ""
    main = [each for each in agreed if each.first.of == agreed[0].first.of]
    others = agreed[len(main) :]
    shown = (main + others[:1])[:most] if len(main) <= most else main[: most - 1]
    sentences = [_sentence(each, shown[:at]) for at, each in enumerate(shown)]
    tally = Counter(fit.verdict for each in main if each not in shown for fit in each.fits)
    if tally:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common())
        sentences.append(f"The other verdicts are {counts}.")
    return " ".join(sentences)


def _sentence(agreement: Agreement, earlier: list[Agreement]) -> str:
    fit = agreement.first
    meaning = fit.claim.caption(fit.of).partition(": ")[2]
    is_new = not fit.loss and all(each.first.of != fit.of for each in earlier)
    name = f"{fit.name} ({meaning})" if meaning and is_new else fit.name
    text = agreement.where + _statement(agreement, f"the {fit.statistic.in_words} of {name}")
    if any(each.first.verdict == FASTER for each in earlier):
        text = text.replace(NOT_TIGHT, " too")
    caveats = list(fit.alerts)
    if caveats and earlier and earlier[-1].first.alerts == fit.alerts:
        caveats = ["the same caveat holds"]
    if fit.bend and has_rate(fit):
        caveats.append("a straight line fails its test of fit")
    if caveats:
        text += f"; {'but ' if has_rate(fit) else ''}{'; '.join(caveats)}"
    return _capitalised(text)


def finding(agreement: Agreement) -> Finding:
    fit = agreement.first
    sentence = _statement(agreement, f"the {fit.statistic.in_words}")
    subject = ", ".join(filter(None, [fit.name, agreement.groups]))
    details = tuple(_capitalised(text) for text in _details(agreement))
    return Finding(fit.verdict, subject, _capitalised(sentence), details)


def _capitalised(text: str) -> str:
    """As a sentence. A symbol or a setting's name keeps its case."""
    first_word, _, rest = text.partition(" ")
    is_a_name = not first_word.isalpha() or rest.startswith("=")
    return f"{text if is_a_name else text[0].upper() + text[1:]}."


def _statement(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    slopes = agreement.slopes(with_intervals=fit.verdict != NOT_CONVERGED)
    if fit.verdict == NOT_CONVERGED:
        cause = f" (cause: {fit.convergence.cause})" if fit.convergence.cause else ""
        no_rate = f", so the slope of {fit.name}, {slopes}, is no rate" if slopes else ""
        return f"the runs had not converged{cause}{no_rate}"
    if fit.verdict == INCONCLUSIVE:
        return _why_inconclusive(agreement, quantity)
    if fit.verdict == NOT_A_POWER_LAW:
        floors = [each.floor.c.value for each in agreement.fits if each.levels_off]
        shape = "bends"
        if len(floors) == len(agreement.fits):
            shape = "levels off at " + " to ".join(
                dict.fromkeys(f"{f(floors):.2g}" for f in (min, max))
            )
        return f"{quantity} {shape}, so its average slope, {slopes}, is no rate"
    falls = all(each.slope.high < 0 for each in agreement.fits)
    text = f"{quantity} {'falls' if falls else 'goes'} with {fit.along} at a slope of {slopes}"
    if fit.verdict == SLOPE_ONLY:
        return f"{text}, with no bound to compare"
    bound = f"{fit.along}^({slope_text(fit.bound)})"
    if fit.verdict == MATCHES:
        return f"{text}, which agrees with {bound}"
    if any(abs(each.slope.value - fit.bound) < SLIGHT for each in agreement.fits):
        bound += f", if by under {SLIGHT} in slope"
    if fit.verdict == FASTER:
        return f"{text}: faster than {bound}{NOT_TIGHT}"
    return f"{text}: more slowly than {bound} over this range"


def _why_inconclusive(agreement: Agreement, quantity: str) -> str:
    fit = agreement.first
    if fit.objection:
        return f"{quantity} has a slope of {agreement.slopes()}, on which no verdict is given"
    if not any(each.counts.used for each in agreement.fits):
        return f"no run has a finite value of {fit.name} to fit"
    wide = [
        each
        for each in agreement.fits
        if len(each.curve.usable) >= FEWEST_POINTS and each.curve.has_intervals
    ]
    if len(wide) < len(agreement.fits):
        return (
            f"there is too little data for a rate of {quantity}: it needs three points or more, "
            f"with {fit.statistic.fewest_seeds:,} runs each"
        )
    text = (
        f"{quantity} has a slope of {agreement.slopes()}, which cannot tell "
        f"{slope_text(fit.bound)} from {slope_text(RIVAL_RATIO * fit.bound)}"
    )
    width = max(each.slope.high - each.slope.low for each in wide)
    if fit.bound == 0 or not math.isfinite(width):
        return text
    # Enough for the whole interval to fit twice between the two rival slopes.
    needed = int(fit.curve.runs.max()) * max((4 * width / abs(fit.bound)) ** 2, 2)
    return f"{text}; about {rounded(needed)} seeds would settle it"


def _details(agreement: Agreement) -> list[str]:
    fit = agreement.first
    details = list(fit.alerts)
    if fit.verdict == NOT_CONVERGED:
        details.append(_for_one(agreement, _why_stuck))
    if fit.bend:
        details.append(_for_one(agreement, lambda each: each.bend))
    # A remark may end in a count of runs, which differs from group to group.
    remarks: dict[str, list[str]] = {}
    for each in agreement.fits:
        for remark in each.remarks:
            remarks.setdefault(re.sub(r" \([\d,]+ runs?\)$", "", remark), []).append(remark)
    for gist in sorted(remarks, key=lambda gist: -len(remarks[gist]))[:MOST_REMARKS]:
        texts = remarks[gist]
        text = texts[0] if len(set(texts)) == 1 else f"{gist} (some runs)"
        is_shared = len(texts) == len(agreement.fits)
        details.append(text if is_shared else f"in {counted(len(texts), 'group')}, {text}")
    if len(remarks) > MOST_REMARKS:
        details.append("the table of notes has the rest")
    return details


def _for_one(agreement: Agreement, text_of: Callable[[Fit], str]) -> str:
    """What holds for the first fit, with its labels unless it holds for all."""
    text = text_of(agreement.first)
    if all(text_of(fit) == text for fit in agreement.fits):
        return text
    return f"with {agreement.example(agreement.fits)}, for example, {text}"


def _why_stuck(fit: Fit) -> str:
    sizes = fit.curve.x[fit.convergence.unconverged]
    where = f"{fit.along} = {sizes[0]:,}"
    if len(sizes) > 1:
        where = f"{len(sizes)} values of {fit.along}, from {sizes[0]:,} to {sizes[-1]:,}"
    because = f", as {fit.convergence.remedy}" if fit.convergence.remedy else ""
    return f"they fall short at {where}{because}"
