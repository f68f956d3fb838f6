"""The predictions of a study, as tables."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from cdrate.cd.theory.records import GroupTheory, Theory
from cdrate.foundation.wording import steps_text
from cdrate.reporting.tables import Table
from cdrate.store.layout import Point

HOLDS = {True: "holds", False: "fails", None: "unknown"}
Row = dict[str, Any]


def theory_tables(theory: Theory, dims: list[str]) -> list[Table]:
    """`dims` are the settings that tell the groups apart. A table drops those that it does not depend on."""
    groups = theory.get("groups", [])

    def frame(rows_of: Callable[[GroupTheory], list[Row]]) -> pd.DataFrame:
        rows = [
            {name: group["key"][name] for name in dims} | row
            for group in groups
            for row in rows_of(group)
        ]
        return pd.DataFrame(rows)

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
            "Local values at theta*, where no radius is set; otherwise extremes over Theta from a "
            "numerical search. K_m bounds n^((1 - 2 gamma)/3) delta_n, and K_direct, which is this "
            "project's own, bounds n^(1/2 - gamma) delta_n. Both are empty where a_m <= 0.",
            _lean(frame(_constants), dims),
        ),
        Table(
            "sandwich",
            "Limit law",
            "sqrt(n) (theta_limit - theta*) tends to N(0, J^-1 V J^-T). Efficiency is the MLE's trace "
            "over this one.",
            _lean(frame(_sandwich), dims),
        ),
        Table(
            "quantiles",
            "Predicted quantiles of delta_n",
            "For converged runs, from the limit law. no_estimate is the chance that a dataset has no "
            f"finite limit. b_nm is at gamma = {theory.get('gamma')}.",
            _lean(frame(_quantiles), dims),
        ),
        Table(
            "horizon",
            "Predicted horizon",
            "The floor is delta at n = infinity, and the noise is what the steps' own randomness leaves "
            "in the average. The burn-in needed leaves a quarter of the sampling error.",
            frame(_horizons).dropna(axis="columns", how="all"),
        ),
    ]
    return [table for table in tables if len(table.frame)]


def _number(record: Mapping[str, Any], name: str) -> Any:
    """JSON holds infinity as null."""
    value = record.get(name, math.nan)
    return math.inf if value is None else value


def _constants(group: GroupTheory) -> list[Row]:
    if "constants" not in group:
        return []
    constants = group["constants"]
    numbers = {name: math.nan if value is None else value for name, value in constants.items()}
    return [numbers | {"m_min": constants["m_min"]}]


def _sandwich(group: GroupTheory) -> list[Row]:
    if "sandwich" not in group:
        return []
    law = group["sandwich"]
    row = {name: _number(law, name) for name in ("trace", "trace_inverse_fisher", "efficiency")}
    if group.get("target_error"):
        row["target_error"] = group["target_error"]
    row["slowest_rate"] = law["drift_rates"][0]
    for name in ("median", "mean", "q90"):
        row[f"sqrt(n) {name}"] = _number(law["sqrt_n_delta"], name)
    return [row]


def _quantiles(group: GroupTheory) -> list[Row]:
    names = ("n", "b_nm", "q10", "q25", "median", "q75", "q90", "no_estimate")
    entries = [entry for entry in group["by_n"] if "median" in entry]
    return [{name: _number(entry, name) for name in names} for entry in entries]


def _horizons(group: GroupTheory) -> list[Row]:
    def steps(entry: Mapping[str, Any], name: str) -> str | None:
        return steps_text(entry[name]) if name in entry else None

    return [
        {
            **{name: entry.get(name) for name in ("n", "steps", "converges")},
            "floor": _number(entry, "floor"),
            "burn_in_needed": steps(entry, "log10_steps_needed"),
            "would_do": group.get("suggested_schedule", {}).get("formula"),
            "its_burn_in": steps(entry, "log10_steps_suggested"),
            "noise": _number(entry, "noise"),
            "cause": None if entry["converges"] else entry.get("cause"),
        }
        for entry in group["by_n"]
        if "converges" in entry
    ]


def _lean(frame: pd.DataFrame, dims: list[str]) -> pd.DataFrame:
    if frame.empty:
        return frame
    for name in dims:
        without = frame.drop(columns=name).drop_duplicates()
        keys = [column for column in (*dims, "n") if column in without]
        if name != "m" and not without.duplicated(keys).any():
            frame = without
    return frame


def _audit(groups: list[GroupTheory], dims: list[str]) -> pd.DataFrame:
    """One row for each distinct finding, with the groups that it is about."""
    findings: dict[tuple[str, bool | None, str], list[Point]] = {}
    for group in groups:
        for item in group.get("assumptions", []):
            finding = (item["assumption"], item["holds"], item["detail"])
            findings.setdefault(finding, []).append(group["key"])
    label_counts = {name: len({group["key"][name] for group in groups}) for name in dims}
    rows = []
    for (assumption, holds, detail), keys in sorted(findings.items(), key=lambda item: item[0][0]):
        labels = {name: list(dict.fromkeys(str(key[name]) for key in keys)) for name in dims}
        telling = [name for name in dims if len(labels[name]) < label_counts[name]]
        where = "; ".join(f"{name} = {', '.join(labels[name])}" for name in telling) or "all"
        rows.append(
            {"condition": assumption, "result": HOLDS[holds], "groups": where, "detail": detail}
        )
    return pd.DataFrame(rows)
