"""A study's [fit] table, which every kind has."""

from collections.abc import Sequence

from cdrate.inputs.settings import SettingError, show, under, word
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.bounds import check_bounds
from cdrate.rates.fit import Claim
from cdrate.rates.options import NONE, FitOptions
from cdrate.store.layout import Axis, Layout


def numeric_axes(axes: Sequence[Axis]) -> list[str]:
    swept = [axis for axis in axes if axis.shown and axis.name != "seed"]
    return [axis.name for axis in swept if axis.array().dtype.kind in "iuf"]


def check_fit(options: FitOptions, layout: Layout, claim: Claim, is_declared: bool) -> None:
    """Refuse before the runs what would fail after them. A layout without variables is not known to lack any."""
    axes = (*layout.axes, *layout.inner)
    choices = numeric_axes(axes)
    choices += [axis.coordinate for axis in layout.inner if axis.coordinate not in ("", *choices)]
    # An array that `returns` declares shows its labels only when it is computed.
    is_open = is_declared and bool(layout.inner)
    for name in options.along or ():
        if name not in choices and not is_open:
            problem = f"{show(name)} is not a list of numbers under [grid]"
            fix = suggestion(name, choices) if choices else "add one"
            raise SettingError("along", f"{problem}; {fix}")
    options.check_axes(options.along or [claim.along])
    variables = [each.name for each in layout.variables] or options.of or ()
    labels = {axis.name: axis.labels for axis in axes}
    check_bounds(options.bound, options.along or [claim.along], variables, labels)
    if options.target is not None and len(options.along or ()) > 1:
        raise SettingError("target", "it is reached along one axis; give `along` just one")
    settings = [axis.name for axis in axes if axis.shown and axis.name != "seed"]
    with under("best_over"):
        for name in options.best_over or ():
            word(name, [*settings, NONE])
    if callable(options.statistic):
        raise SettingError("statistic", "a store holds no code; pass your function to fit_rate")
    if options.loss is not None:
        with under("loss"):
            word(options.loss, [*claim.loss_names, NONE])
    numbers = [each.name for each in layout.variables if each.dtype != "str" and not each.flags]
    for name in (options.of or ()) if numbers else ():
        if name not in numbers:
            maker = "the function returns" if layout.experiment == "function" else "this study has"
            raise SettingError("of", f"{maker} no {show(name)}; {suggestion(name, numbers)}")
