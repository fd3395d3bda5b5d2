"""Clusters that start empty, grow and lose workers."""

import os
import threading
from functools import partial

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import stanprog
from stanprog.core.options import Options
from stanprog.engine.context import running
from stanprog.engine.fanout import spread

LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}


def test_a_cluster_that_starts_empty_grows_and_loses_its_only_worker(tmp_path, capsys):
    def task(weights, item):
        if item == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return os.getpid(), weights[item]

    weights = np.arange(50_000.0)
    with (
        # On a busy machine, Dask would give up a worker that is slow to restart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(n_workers=0, threads_per_worker=1, silence_logs=50, **LOCAL) as cluster,
        Client(cluster),
    ):
        with (
            joblib.parallel_config("dask", wait_for_workers_timeout=0.1),
            pytest.raises(stanprog.FitError, match="no worker"),
        ):
            spread(abs, [1, 2])
        assert "Waiting for" in capsys.readouterr().err

        threading.Timer(0.5, cluster.scale, [1]).start()
        with joblib.parallel_config("dask", wait_for_workers_timeout=120), running(Options(jobs=1)):
            where, values = zip(*spread(partial(task, weights), range(24)), strict=True)
            assert values == tuple(range(24)) and os.getpid() not in where
            assert (tmp_path / "died").exists()
            with pytest.raises(ZeroDivisionError):
                spread(lambda item: 1 / item, [1, 0])
            cluster.scheduler.allowed_failures = 0
            with pytest.raises(stanprog.FitError, match="killed every worker"):
                spread(lambda item: item and os._exit(1), [0, 1])


def test_a_scheduler_that_goes_away_ends_the_run():
    with (
        LocalCluster(n_workers=0, silence_logs=50, **LOCAL) as cluster,
        pytest.raises(stanprog.FitError, match="scheduler was lost"),
        running(Options(scheduler=cluster.scheduler_address)),
    ):
        threading.Timer(0.5, cluster.close).start()
        spread(abs, [1, 2])


def test_a_killed_local_worker_is_a_clear_error():
    with pytest.raises(stanprog.FitError, match="fewer --jobs"), running(Options(jobs=2)):
        spread(os._exit, [1, 1], prefer="processes")
