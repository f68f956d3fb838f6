"""Fits in plain words, and as the tables that every rate study shares."""

import math

import numpy as np

from cdrate.foundation.wording import exponent_text
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.fit import Fit
from cdrate.rates.frames import curve_table, rate_table
from cdrate.rates.groups import label_text
from cdrate.reporting.tables import Table, with_interval
from cdrate.reporting.view import Finding

SLIGHT = 0.01


def finding(fit: Fit) -> Finding:
    text = _not_converged(fit) if fit.verdict == "not-converged" else _of_the_slope(fit)
    if fit.verdict.endswith("than-bound") and abs(fit.slope.value - fit.bound) < SLIGHT:
        text += f" The difference in slope is under {SLIGHT}."
    if fit.levels_off:
        floor = fit.floor
        text += f" It fits {floor.a:.3g} {fit.along}^-{floor.b:.2f} plus a floor of {floor.c.value:.3g}."
    if fit.note:
        text += f" Note: {fit.note}."
    return Finding(fit.verdict, f"{fit.of} at {label_text(fit.group.labels)}", text)


def _not_converged(fit: Fit) -> str:
    sizes = fit.curve.x[fit.convergence.unconverged]
    if len(sizes) == 1:
        where = f"{fit.along} = {sizes[0]:,}"
    else:
        where = f"{len(sizes)} values of {fit.along}, from {sizes[0]:,} to {sizes[-1]:,}"
    last = fit.curve.estimates[0, fit.curve.runs > 0][-1]
    ending = "They diverged" if np.isinf(last) else f"The error ends at {last:.3g}"
    slope = fit.slope.text()
    return f"The runs had not converged at {where}. {ending}" + (
        f", and the slope, {slope}, is no rate." if slope else "."
    )


def _of_the_slope(fit: Fit) -> str:
    if fit.verdict == "inconclusive":
        return _why_inconclusive(fit)
    bound = f"{fit.along}^({exponent_text(fit.bound)})"
    falls = f"The error falls with slope {fit.slope.text()}"
    return {
        "faster-than-bound": f"{falls}: faster than {bound}, which holds and is not tight.",
        "slower-than-bound": f"{falls}: more slowly than {bound} over this range.",
        "matches-bound": f"{falls}, which agrees with {bound}.",
        "not-a-power-law": f"The curve bends, so its average slope, {fit.slope.text()}, is no rate.",
    }[fit.verdict]


def _why_inconclusive(fit: Fit) -> str:
    if not fit.counts.used:
        return "No run has a finite value to fit."
    if len(fit.curve.usable) < FEWEST_POINTS or math.isnan(fit.slope.low):
        return "There is too little data for a rate: it needs three points or more, with five runs each."
    text = f"The slope, {fit.slope.text()}, cannot tell {fit.bound:.3g} from {1.5 * fit.bound:.3g}."
    width = fit.slope.high - fit.slope.low
    if fit.bound == 0 or not math.isfinite(width):
        return text
    # Enough for the whole interval to fit twice between the two rival slopes.
    needed = int(fit.curve.runs.max()) * max((4 * width / abs(fit.bound)) ** 2, 2)
    return f"{text} About {float(f'{needed:.2g}'):,.0f} seeds would settle it."


def _labels(fits: list[Fit]) -> list[str]:
    return [*fits[0].group.labels, "of"]


def rates(fits: list[Fit]) -> Table:
    frame = rate_table(fits)
    shown = frame[_labels(fits)].assign(
        slope=with_interval(frame, "slope"),
        constant=frame["constant"],
        K=frame["envelope"],
        used=[
            f"{used:,}/{attempted:,}"
            for used, attempted in zip(frame["used"], frame["attempted"], strict=True)
        ],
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
    along = fits[0].along
    caption = (
        f"The floor model is a {along}^-b + c; floor_c_low is the lower end of c's 95% interval."
    )
    return Table(
        "checks", "Checks on the line", caption, rate_table(fits)[[*_labels(fits), *columns]]
    )


def curve(fits: list[Fit]) -> Table:
    frame, shown = curve_table(fits), None
    if len(frame):
        shown = frame.drop(columns=["low", "high", "local_slope_low", "local_slope_high"])
        shown = shown.assign(local_slope=with_interval(frame, "local_slope", 2))
    caption = "The statistic with its Monte Carlo standard error, the slope to the next point, and the slope onward."
    return Table("curve", "Points and local slopes", caption, frame, shown)
