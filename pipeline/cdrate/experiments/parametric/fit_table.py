"""A study's [fit] table, for the kinds whose claim is about estimates of theta."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from cdrate.experiments.grid import values_of
from cdrate.experiments.parametric.losses import BETWEEN_LAWS, OF_PARAMETERS
from cdrate.inputs.settings import Section, Tables, one_of, section_in, under, word
from cdrate.rates.bootstrap import Statistic
from cdrate.rates.fit import Claim
from cdrate.store.attributes import Description

C = TypeVar("C", bound=Claim)


class FitTable(Section):
    """What `fit`, `plot`, `report` and [precision] use unless they are told otherwise."""

    of: Any = None
    statistic: Any = None
    loss: Annotated[str, one_of(*OF_PARAMETERS, *BETWEEN_LAWS)] | None = None

    @classmethod
    def read(cls, tables: Tables, variables: Sequence[str]) -> Tables:
        """Its part of the resolved study."""
        given = section_in(tables, "fit", cls, required=False)
        chosen: Tables = {} if given.loss is None else {"loss": given.loss}
        if given.of is not None:
            with under("fit.of"):
                chosen["of"] = values_of(given.of, partial(word, options=variables))
        if given.statistic is not None:
            with under("fit.statistic"):
                statistic = Statistic.parse(given.statistic)
            chosen["statistic"] = (
                statistic.name if statistic.level in (None, 0.5) else statistic.level
            )
        return {"fit": chosen} if chosen else {}


def as_the_study_asks(claim: C, about: Description) -> C:
    chosen = about.study.get("fit", {})
    variables = claim.variables
    if "data" in about.study:
        variables = (*variables, "delta_target")
    return replace(
        claim,
        variables=tuple(chosen.get("of", variables)),
        statistic=chosen.get("statistic", claim.statistic),
        default_loss=chosen.get("loss"),
    )
