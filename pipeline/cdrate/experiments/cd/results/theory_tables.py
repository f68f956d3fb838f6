"""The predictions of a study, as tables."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from cdrate.experiments.cd.records import GroupTheory, Theory
from cdrate.foundation.wording import steps_text
from cdrate.reporting.tables import Table

HOLDS = {True: "holds", False: "fails", None: "unknown"}


def theory_tables(theory: Theory, dims: list[str]) -> list[Table]:
    """`dims` are the settings that tell the groups apart. Each table drops those that it does not depend on."""
    groups = theory.get("groups", [])

    def frame(rows_of: Any) -> pd.DataFrame:
        rows = [
            {name: group["key"][name] for name in dims} | row
            for group in groups
            for row in rows_of(group)
        ]
        return pd.DataFrame(rows)

    def constants(group: GroupTheory) -> list[dict[str, Any]]:
        return (
            [_numbers(group["constants"]) | {"m_min": group["constants"]["m_min"]}]
            if "constants" in group
            else []
        )

    def sandwich(group: GroupTheory) -> list[dict[str, Any]]:
        if not (found := group.get("sandwich")):
            return []
        scaled = {
            f"sqrt(n) {name}": found["sqrt_n_delta"][name] for name in ("median", "mean", "q90")
        }
        traces = {name: found.get(name) for name in ("trace", "trace_inverse_fisher", "efficiency")}
        return [traces | {"slowest_rate": found["drift_rates"][0]} | scaled]

    def quantiles(group: GroupTheory) -> list[dict[str, Any]]:
        names = ("n", "b_nm", "q10", "q25", "median", "q75", "q90")
        return [
            {name: entry.get(name) for name in names}
            for entry in group["by_n"]
            if "median" in entry
        ]

    def horizons(group: GroupTheory) -> list[dict[str, Any]]:
        return [
            {
                **{name: entry.get(name) for name in ("n", "steps", "converges")},
                "floor": math.inf if entry["floor"] is None else entry["floor"],
                "burn_in_needed": steps_text(entry["log10_steps_needed"]),
                "would_do": group["suggested_schedule"]["formula"],
                "its_burn_in": steps_text(entry["log10_steps_suggested"]),
            }
            for entry in group["by_n"]
            if "converges" in entry and "suggested_schedule" in group
        ]

    scope = "Local values at theta*, where no radius is set; otherwise extremes over Theta from a numerical search."
    tables = [
        Table(
            "audit",
            "Assumptions",
            "Theorem 2.1 of Jiang, Wu & Wong, condition by condition.",
            _audit(groups, dims),
        ),
        Table(
            "constants",
            "The theorem's constants",
            f"{scope} K_m is empty where a_m <= 0.",
            _lean(frame(constants), dims),
        ),
        Table(
            "sandwich",
            "Limit law",
            "sqrt(n) (theta_limit - theta*) tends to N(0, J^-1 V J^-T). Efficiency is the MLE's trace over this one.",
            _lean(frame(sandwich), dims),
        ),
        Table(
            "quantiles",
            "Predicted quantiles of delta_n",
            f"For converged runs, from the limit law. b_nm is at gamma = {theory.get('gamma')}.",
            _lean(frame(quantiles), dims),
        ),
        Table(
            "horizon",
            "Predicted horizon",
            "The floor is delta at n = infinity. The burn-in needed leaves a quarter of the sampling error.",
            frame(horizons),
        ),
    ]
    return [table for table in tables if len(table.frame)]


def _numbers(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: math.nan if value is None else value for name, value in record.items()}


def _lean(frame: pd.DataFrame, dims: list[str]) -> pd.DataFrame:
    for name in dims:
        if len(frame) and name != "m":
            without = frame.drop(columns=name).drop_duplicates()
            keys = [column for column in (*dims, "n") if column in without]
            if not without.duplicated(keys).any():
                frame = without
    return frame


def _audit(groups: list[GroupTheory], dims: list[str]) -> pd.DataFrame:
    """One row for each distinct finding, with the groups that it is about."""
    findings: dict[tuple[str, Any, str], list[dict[str, Any]]] = {}
    for group in groups:
        for item in group.get("assumptions", []):
            findings.setdefault((item["assumption"], item["holds"], item["detail"]), []).append(
                group["key"]
            )
    rows = []
    for (assumption, holds, detail), keys in sorted(findings.items(), key=lambda item: item[0][0]):
        values = {name: list(dict.fromkeys(str(key[name]) for key in keys)) for name in dims}
        some = [
            name
            for name in dims
            if len(values[name]) < len({group["key"][name] for group in groups})
        ]
        where = "; ".join(f"{name} = {', '.join(values[name])}" for name in some) or "all"
        rows.append(
            {"condition": assumption, "result": HOLDS[holds], "groups": where, "detail": detail}
        )
    return pd.DataFrame(rows)
