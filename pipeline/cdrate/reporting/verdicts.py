"""Fits in plain words, and as the tables that every rate study shares."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from cdrate.rates.fit import BOUND, Fit, curve_table, rate_table
from cdrate.rates.groups import label_text
from cdrate.reporting.tables import Table, with_interval
from cdrate.reporting.view import Finding

SLIGHT = 0.01


def finding(fit: Fit) -> Finding:
    record, along = fit.record, fit.group.source.along
    bound = f"{along}^(-1/3)" if fit.bound == BOUND else f"{along}^({fit.bound:g})"
    slope = with_interval(pd.DataFrame([record]), "slope")[0]
    if fit.verdict == "not-converged":
        sizes = fit.curve.x[fit.convergence.unconverged]
        where = (
            f"n = {sizes[0]:,}" if len(sizes) == 1 else f"{len(sizes)} values of n, from {sizes[0]:,} to {sizes[-1]:,}"
        )
        last = fit.curve.estimates[0, fit.curve.runs > 0][-1]
        ending = "They diverged" if np.isinf(last) else f"The error ends at {last:.3g}"
        text = f"The runs had not converged at {where}. {ending}"
        text += f", and the slope, {slope}, is no rate." if slope else "."
    else:
        falls = f"The error falls with slope {slope}"
        text = {
            "faster-than-bound": f"{falls}: faster than {bound}, which holds and is not tight.",
            "slower-than-bound": f"{falls}: more slowly than {bound} over this range.",
            "matches-bound": f"{falls}, which agrees with {bound}.",
            "not-a-power-law": f"The curve bends, so its average slope, {slope}, is no rate.",
            "inconclusive": _why_inconclusive(fit, slope),
        }[fit.verdict]
    if fit.verdict.endswith("than-bound") and abs(record["slope"] - fit.bound) < SLIGHT:
        text += f" The difference in slope is under {SLIGHT}."
    if fit.levels_off:
        a, b, c = (record[f"floor_{letter}"] for letter in "abc")
        text += f" It fits {a:.3g} {along}^-{b:.2f} plus a floor of {c:.3g}."
    note = f" Note: {record['note']}." if record["note"] else ""
    return Finding(fit.verdict, f"{fit.of} at {label_text(fit.group.labels)}", text + note)


def _why_inconclusive(fit: Fit, slope: str) -> str:
    record = fit.record
    if not record["used"]:
        return "No run has a finite value to fit."
    if record["points"] < 3 or math.isnan(record["slope_low"]):
        return "There is too little data for a rate: it needs three points or more, with five runs each."
    width, seeds = record["slope_high"] - record["slope_low"], int(fit.curve.runs.max())
    # Enough for the whole interval to fit twice between the two rival slopes.
    needed = seeds * max((4 * width / abs(fit.bound)) ** 2, 2)
    more = f" About {float(f'{needed:.2g}'):,.0f} seeds would settle it." if math.isfinite(needed) else ""
    return f"The slope, {slope}, cannot tell {fit.bound:.3g} from {1.5 * fit.bound:.3g}.{more}"


def _labels(fits: list[Fit]) -> list[str]:
    return [*fits[0].group.labels, "of"]


def rates(fits: list[Fit]) -> Table:
    frame = rate_table(fits)
    shown = frame[_labels(fits)].assign(
        slope=with_interval(frame, "slope"),
        constant=frame["constant"],
        K=frame["envelope"],
        used=[f"{used:,}/{attempted:,}" for used, attempted in zip(frame["used"], frame["attempted"], strict=True)],
        verdict=frame["verdict"],
    )
    caption = (
        f"Slope of the log {frame['statistic'][0]} with its 95% interval. "
        "K is the least constant for which the bound's line covers every point."
    )
    return Table("rates", "Rates", caption, frame, shown)


def counts(fits: list[Fit]) -> Table:
    columns = [*_labels(fits), "attempted", "used", "infinite", "undetermined", "failed", "pending"]
    caption = "Used runs are finite. Infinite ones count in quantiles too; undetermined and failed ones cannot."
    return Table("counts", "Run counts", caption, rate_table(fits)[columns])


def checks(fits: list[Fit]) -> Table:
    columns = [
        "slope",
        "slope_se",
        "slope_without_smallest",
        "lack_of_fit_p",
        "floor_a",
        "floor_b",
        "floor_c",
        "floor_c_low",
    ]
    along = fits[0].group.source.along
    caption = f"The floor model is a {along}^-b + c; floor_c_low is the lower end of c's 95% interval."
    return Table("checks", "Checks on the line", caption, rate_table(fits)[[*_labels(fits), *columns]])


def curve(fits: list[Fit]) -> Table:
    frame, shown = curve_table(fits), None
    if len(frame):
        shown = frame.drop(columns=["low", "high", "local_slope_low", "local_slope_high"])
        shown = shown.assign(local_slope=with_interval(frame, "local_slope", 2))
    caption = "The statistic with its Monte Carlo standard error, the slope to the next point, and the slope onward."
    return Table("curve", "Points and local slopes", caption, frame, shown)


def table_makers(fits: Callable[[], list[Fit]]) -> dict[str, Callable[[], Table]]:
    return {table.__name__: partial(lambda make: make(fits()), table) for table in (rates, counts, checks, curve)}
