"""Which way a run is simulated. All ways have the same law; the cheapest is chosen from the settings alone.

The costs are nanoseconds a step, roughly. They decide the path and so the random numbers: changing one
changes the version of the numerics.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from cdrate.cd.optimizers import PLAIN_STEP
from cdrate.cd.own_method import OwnMethod
from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.counts import EXPECTATION, JUMP, STEPWISE, CountedChains
from cdrate.cd.run.diffusing import DATUM_NANOSECONDS, DiffusingChains
from cdrate.cd.run.gradients import Gradient, exact_gradient, matrix_gradient, walking_gradient
from cdrate.cd.run.hidden_lanes import LayerMoves, hidden_nanoseconds
from cdrate.cd.run.lane_plans import MOST_JUMPING_CLASSES, LanePlan, jump_plan, step_nanoseconds
from cdrate.cd.run.lane_steps import LaneSteps
from cdrate.cd.run.lane_transitions import ClassMoves
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.stepping import CompiledSteps, PythonSteps, Steps
from cdrate.families import Dataset, FamilyModel, Scan, StateTable
from cdrate.families.abilities import HiddenUnits
from cdrate.families.walking import PlainWalker
from cdrate.foundation.arrays import Rng
from cdrate.kernels import RANDOM_SCAN
from cdrate.kernels.block_gibbs import TabledBlockGibbs
from cdrate.kernels.chain import Chain, chain_of, classes_under
from cdrate.kernels.lane_moves import MIXED

# These hold one seed in each vector lane. The path called "lanes" holds one datum in each.
LANE_PATHS = ("seeds_jump", "seeds_stepwise", "seeds_expectation", "seeds_hidden")
# Paths are compared as if this many seeds shared the lanes, so that none is far slower for a lone seed.
USUAL_SEEDS = 4
# Where counts are possible, a run never holds more site values than this, so memory stays bounded in n.
MAX_EXPANDED_VALUES = 2**24
MAX_JUMPING_STATES = 256
OWN_NANOSECONDS = 1e5
COUNTING_MODES = {"counts_jump": JUMP, "counts_stepwise": STEPWISE, "expectation": EXPECTATION}


def step_costs(settings: RunSettings, n: int) -> dict[str, float]:
    """Return every path that can run these settings, with its cost. That of a lane path is for all its lanes."""
    if not settings.method.has_known_drift:
        return {"own": OWN_NANOSECONDS}
    table = lane_table(settings)
    chains = settings.chains(n)
    if settings.model.latent and settings.method.uses_kernel:
        return _hidden_costs(settings, settings.model.latent, chains)
    if table is None:
        return _costs_one_by_one(settings, n)
    if not settings.method.uses_kernel:
        return {
            "seeds_expectation": step_nanoseconds(*_lane_plan("seeds_expectation", settings), 0)
        }
    names = ["seeds_stepwise"]
    if len(table) <= MOST_JUMPING_CLASSES:
        names.append("seeds_jump")
    costs = {name: step_nanoseconds(*_lane_plan(name, settings), chains) for name in names}
    if (
        settings.model.tables.enumerable
        or chains * settings.model.site_count <= MAX_EXPANDED_VALUES
    ):
        costs |= _costs_one_by_one(settings, n)
    return costs


def _hidden_costs(settings: RunSettings, machine: HiddenUnits, chains: int) -> dict[str, float]:
    units = machine.visible + machine.hidden
    datum = (2 + settings.m) * (8 * units + machine.visible * machine.hidden / 10)
    costs = {"numpy": 100_000 + chains * datum}
    if lane_table(settings) is None:
        return costs
    counting = {"seeds_hidden": hidden_nanoseconds(machine, settings.m, chains)}
    return counting | costs if chains * units <= MAX_EXPANDED_VALUES else counting


def _costs_one_by_one(settings: RunSettings, n: int) -> dict[str, float]:
    model = settings.model
    scan = settings.kernel.scan
    states = model.tables.state_count
    chains = settings.chains(n)
    if not settings.method.uses_kernel:
        if model.latent:
            return {"expectation": 50_000 + 5 * (states or 0) * model.dimension}
        return {"expectation": 30 + states * (6 + model.dimension) if states else 5000}
    if settings.kernel.proposal and model.continuous and model.continuous.density:
        visit = DATUM_NANOSECONDS * model.site_count + 2 * model.dimension
        return {"diffusion": 50 + chains * settings.m * visit}
    if not states or settings.kernel.factors is None:
        return _walking_costs(model, scan, settings.m, chains)
    if scan is None:
        return {"counts_matrix": 50_000 + settings.m * (10_000 + 30 * states * min(states, chains))}
    costs = _counting_costs(model, scan, settings.m, chains)
    if chains * model.site_count <= MAX_EXPANDED_VALUES:
        costs |= _walking_costs(model, scan, settings.m, chains)
    return costs


def _counting_costs(model: FamilyModel, scan: Scan, m: int, chains: int) -> dict[str, float]:
    assert model.finite is not None and model.tables.state_count is not None
    states = model.tables.state_count
    slots = model.site_count * (int(model.finite.levels.max()) - 1)
    setup = states * (6 + model.dimension + 3 * slots)
    scans = states * (model.site_count if scan.sweep else 1)
    draws = min(30 * states, chains * (12 if scan.sweep else 3))
    costs: dict[str, float] = {"counts_stepwise": setup + m * (2 * scans + slots * draws)}
    if states <= MAX_JUMPING_STATES:
        matrix = states * (scans + slots * (states if scan.sweep else 1))
        power = 0.4 * states**3 * math.log2(m) + matrix
        costs["counts_jump"] = (
            setup + power + states * (3 * states + 20 * min(states - 1, 3 * chains))
        )
    return costs


def _walking_costs(model: FamilyModel, scan: Scan | None, m: int, chains: int) -> dict[str, float]:
    if scan is not None and (compiled := model.updates.compiled(scan)):
        return {"lanes": compiled.nanoseconds(scan, m, chains)}
    visits = m * (model.site_count if scan is not None and scan.sweep else 1)
    return {"numpy": 40_000 * (visits + 1) + chains * (150 * visits + 15 * model.site_count)}


def cheapest_path(settings: RunSettings, n: int, seeds: int = USUAL_SEEDS) -> tuple[str, float]:
    """Return the cheapest path's name, and its cost a step for one of that many seeds."""
    costs = step_costs(settings, n)
    shares = {name: cost / seeds if name in LANE_PATHS else cost for name, cost in costs.items()}
    return min(shares.items(), key=lambda item: item[1])


def steps_in_python(path: str, settings: RunSettings) -> bool:
    """Return whether a lane path supplies only the gradients, for many groups of lanes in one call."""
    return path == "seeds_hidden" or (path in LANE_PATHS and not settings.optimizer.is_compiled)


def is_compiled_in_lanes(path: str, settings: RunSettings) -> bool:
    return path in LANE_PATHS and not steps_in_python(path, settings)


def _scan_of(settings: RunSettings) -> Scan | None:
    """Return the scan that moves counts. Exact gradients read no kernel, so they take the random scan's."""
    return settings.kernel.scan if settings.method.uses_kernel else RANDOM_SCAN


def lane_table(settings: RunSettings) -> StateTable | None:
    """Return the classes whose counts a lane path moves. None where there is no such path."""
    if isinstance(settings.kernel, TabledBlockGibbs) and settings.method.uses_kernel:
        return settings.model.tables.states
    return classes_under(settings.model, _scan_of(settings))


def _lane_plan(name: str, settings: RunSettings) -> tuple[Chain, LanePlan]:
    scan = _scan_of(settings)
    table = classes_under(settings.model, scan)
    assert scan is not None and table is not None
    chain = chain_of(scan, table)
    if name == "seeds_jump":
        return chain, jump_plan(scan, table, settings.m, settings.method.keeps_chains)
    return chain, LanePlan(chain.moves, MIXED if name == "seeds_expectation" else settings.m)


def open_steps(
    name: str, settings: RunSettings, datasets: Sequence[Dataset], rngs: Sequence[Rng]
) -> Steps:
    """Return the step loop of a path. Only a lane path takes several datasets, as counts of its classes."""
    if name not in LANE_PATHS:
        (dataset,), (rng,) = datasets, rngs
        return _steps_of_one_run(name, settings, dataset, rng)
    is_hidden = name == "seeds_hidden"
    moves = LayerMoves.of(settings) if is_hidden else ClassMoves.of(*_lane_plan(name, settings))
    lanes = LaneSteps(moves, settings, datasets, rngs)
    if steps_in_python(name, settings):
        return PythonSteps(lanes.gradients, settings, len(datasets))
    return lanes


def _steps_of_one_run(name: str, settings: RunSettings, dataset: Dataset, rng: Rng) -> Steps:
    model, scan = settings.model, _scan_of(settings)
    chains: CountedChains | DiffusingChains | None = None
    if name == "diffusion":
        chains = DiffusingChains.of(settings, dataset)
    elif name in COUNTING_MODES and scan and model.tables.enumerable and not model.latent:
        mode = COUNTING_MODES[name]
        chains = CountedChains.of(model.tables.states, scan, mode, settings.m, dataset.counts)

    if chains is None:
        g = _gradient(name, settings, dataset, rng)
    elif settings.optimizer.is_compiled:
        return CompiledSteps(chains, settings, rng)
    else:
        plain = replace(settings, optimizer=PLAIN_STEP, boundary=Boundary.of(model, "none", None))
        g = CompiledSteps(chains, plain, rng).gradient
    return PythonSteps(lambda thetas, picks, step: g(thetas[0], picks[0, step])[None], settings, 1)


def _gradient(name: str, settings: RunSettings, dataset: Dataset, rng: Rng) -> Gradient:
    model, kernel = settings.model, settings.kernel
    if isinstance(settings.method, OwnMethod):
        own = settings.method.own_gradient(model, kernel, settings.m, dataset, rng)
        return lambda theta, rows: own(theta)
    if name == "expectation":
        return exact_gradient(model, dataset)
    if name == "counts_matrix":
        return matrix_gradient(settings, dataset, rng)
    if name == "lanes" or model.latent:
        walker = kernel.walker(model, rng, keeps_packed=True)
    else:
        walker = PlainWalker(model, kernel.transition, rng)
    return walking_gradient(settings, dataset, walker)
