"""The four things asked of cmdstanpy. Each call has its own folder, so any may run at once."""

import contextlib
import functools
import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec

import numpy as np
import orjson
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import FitError
from stanprog.engine.build import executable
from stanprog.engine.cluster import backend
from stanprog.engine.fanout import Value, on_a_worker
from stanprog.engine.processes import folder_prefix
from stanprog.engine.scratch import DATA, scratch
from stanprog.engine.target import Target

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

Arguments = ParamSpec("Arguments")
DIGITS = 17
# L-BFGS first tries this multiple of the gradient, and lengthens it tenfold at a time. A large
# cohort's gradient can exceed 10,000, so Stan's 0.001 would leap to where the search never returns.
FIRST_STEP = 1e-6
_POSED_CONFIG = {
    "model_name": "points",
    "method": {"value": "optimize", "optimize": {"algorithm": "none"}},
    **{f"stan_{part}_version": "0" for part in ("major", "minor", "patch")},
}


class Call(NamedTuple):
    model: "CmdStanModel"
    data: Path
    folder: Path


_calls: set[Path] = set()


def _between_calls(record: logging.LogRecord) -> bool:
    """cmdstanpy's warnings speak of steps that stanprog checks itself, and errors are raised.

    It logs from threads of its own, so it is silenced by time and not by thread.
    """
    return not _calls


@functools.cache
def _model(path: Path) -> "CmdStanModel":
    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").addFilter(_between_calls)
    return CmdStanModel(exe_file=path)


@contextlib.contextmanager
def _call(target: Target, use_prior: bool) -> Iterator[Call]:
    with scratch(folder_prefix()) as folder:
        path, data = executable(target.program), folder / DATA
        data.write_text(f'{{"use_prior": {int(use_prior)}, {target.data_json[1:]}')
        try:
            _calls.add(folder)
            yield Call(_model(path), data, folder)
        except (RuntimeError, ValueError) as error:
            raise FitError(
                f"Stan stopped while running {target.program.name}. If it was killed or the "
                f"disk is full, mend that and run again; otherwise run 'stanprog doctor'. "
                f"It said: {str(error)[:1000]}"
            ) from error
        finally:
            _calls.discard(folder)


def _sent(
    function: Callable[Concatenate[Target, Arguments], Value],
) -> Callable[Concatenate[Target, Arguments], Value]:
    """On a cluster, a worker runs the program. It is built here, where there is a network."""

    @functools.wraps(function)
    def sent(target: Target, /, *args: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        if not backend():
            return function(target, *args, **keywords)
        executable(target.program)
        return on_a_worker(functools.partial(sent, target, *args, **keywords))

    return sent


def _values(target: Target, point: Floats) -> dict[str, Any]:
    return {name: value.tolist() for name, value in target.named(point).items()}


def _write_points(target: Target, points: Floats, folder: Path) -> Path:
    path = folder / "points.csv"
    # A JSON encoder writes numbers in full twenty times faster than NumPy does.
    rows = orjson.dumps(np.ascontiguousarray(points, float), option=orjson.OPT_SERIALIZE_NUMPY)
    lines = rows[2:-2].replace(b"],[", b"\n").replace(b"null", b"nan")
    path.write_bytes(b"%b\n%b\n" % (",".join(target.columns).encode(), lines))
    return path


@_sent
def optimise(target: Target, start: Floats, use_prior: bool, tolerance: float) -> Floats:
    """The best point that L-BFGS reaches. With the prior, it is the mode on the unbounded scale."""
    with _call(target, use_prior) as call:
        fit = call.model.optimize(
            call.data,
            inits=_values(target, start),
            jacobian=use_prior,
            seed=1,
            algorithm="lbfgs",
            init_alpha=FIRST_STEP,
            history_size=50,
            tol_obj=tolerance,
            tol_rel_grad=1,
            iter=400,
            require_converged=False,
            output_dir=call.folder,
            sig_figs=DIGITS,
        )
        return _select(target, fit.column_names, fit.optimized_params_np)


def _select(target: Target, names: tuple[str, ...], values: Floats) -> Floats:
    dotted = [name.replace("[", ".").removesuffix("]") for name in names]
    return values[..., [dotted.index(column) for column in target.columns]]


@_sent
def gradients(target: Target, use_prior: bool, points: Floats) -> Floats:
    """For each point: the objective of `optimise`, then its gradient on the unbounded scale."""
    with _call(target, use_prior) as call:
        path = _write_points(target, points, call.folder)
        table = call.model.log_prob(path, call.data, jacobian=use_prior, sig_figs=DIGITS)
        return table.to_numpy(float).reshape(len(points), 1 + points.shape[1])


def log_densities(target: Target, use_prior: bool, points: Floats) -> Floats:
    return generated(target, use_prior, points)["log_density"].to_numpy()


@_sent
def generated(target: Target, use_prior: bool, points: Floats) -> pd.DataFrame:
    """The generated quantities at each point. They need no gradients, so they come cheaply."""
    from cmdstanpy import CmdStanMLE

    with _call(target, use_prior) as call:
        # cmdstanpy evaluates only the rows of an earlier fit, so the points pose as one.
        config = call.folder / "points.json"
        config.write_text(json.dumps(_POSED_CONFIG))
        posed = CmdStanMLE.from_files(_write_points(target, points, call.folder), config)
        found = call.model.generate_quantities(
            call.data, posed, seed=1, gq_output_dir=call.folder, sig_figs=DIGITS, refresh=10**9
        )
        table = pd.read_csv(found.csv_files[0], comment="#", dtype=float)
        # Stan ignores a failed write, so a full disk would leave a number cut short.
        if len(table) != len(points) or not Path(found.csv_files[0]).read_bytes().endswith(b"\n"):
            raise RuntimeError(f"{len(table)} of {len(points)} points were evaluated")
        return table


class Run(NamedTuple):
    """A stretch of one NUTS chain."""

    points: Floats
    divergences: int
    step_size: float


@_sent
def nuts_run(
    target: Target,
    start: Floats,
    covariance: Floats,
    *,
    seed: int,
    draws: int,
    tuning: int,
    acceptance: float,
    step_size: float,
) -> Run:
    """With `covariance` as its metric. The `tuning` iterations adapt only the step size."""
    windows = {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": tuning}
    adaptation: dict[str, Any] = {"adapt_delta": acceptance, **windows} if tuning else {}
    with _call(target, True) as call:
        fit = call.model.sample(
            call.data,
            chains=1,
            seed=seed,
            inits=_values(target, start),
            metric="dense_e",
            inv_metric=covariance,
            step_size=step_size,
            iter_warmup=tuning,
            iter_sampling=draws,
            adapt_engaged=bool(tuning),
            **adaptation,
            show_progress=False,
            output_dir=call.folder,
            sig_figs=DIGITS,
        )
        found = fit.method_variables()
        points = _select(target, fit.column_names, fit.draws()[:, 0])
        return Run(points, int(found["divergent__"].sum()), float(found["stepsize__"][-1, 0]))
