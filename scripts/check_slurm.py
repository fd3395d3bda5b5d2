"""Run stanprog through dask-jobqueue on a private SLURM of one machine, on loopback.

Usage, as root: python scripts/check_slurm.py
It needs dask-jobqueue, and Debian's slurmctld, slurmd, slurm-client and munge. It starts its own
daemons from a temporary folder and stops them. The cluster starts empty, grows, and loses a job.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import joblib
import pandas as pd
from dask_jobqueue import SLURMCluster
from distributed import Client

import stanprog
from stanprog.engine import cmdstan

CONFIGURATION = """
ClusterName=check
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={home}/munge.socket
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=all Nodes={host} Default=YES State=UP
"""
STUDY = """
data = { kind = "rnfl", eyes = 500 }
outcome = "rnfl"
family = "gaussian"
noise = "constant"
nest = "eye"
report = false

[[analysis]]
name = "all"
command = "rates"

[[analysis]]
name = "by sex"
command = "rates"
subgroups = "sex"
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("SLURM did not get there in time.")
        time.sleep(0.2)


def said(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.split()


@contextlib.contextmanager
def slurm(home):
    host = socket.gethostname().split(".")[0]
    if socket.gethostbyname(host) != "127.0.0.1":
        sys.exit(f"SLURM listens where '{host}' points, and that must be 127.0.0.1.")
    ports = free_port(), free_port()
    (home / "slurm.conf").write_text(CONFIGURATION.format(host=host, home=home, ports=ports))
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = ["munged", "-F", *(f"--{flag}={home}/munge.{end}" for flag, end in files.items())]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((home / "daemons.log").open("w"))
        for words in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = stack.enter_context(subprocess.Popen(words, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            until((home / "munge.socket").exists)
        until(lambda: said("sinfo", "-h", "-o", "%t") == ["idle"])
        try:
            yield
        finally:
            said("scancel", "--partition=all")
            until(lambda: not said("squeue", "-h"))


def grow_then_lose_a_job(cluster, events):
    time.sleep(3)
    cluster.scale(jobs=2)
    workers = cluster.scheduler.workers
    until(lambda: len(workers) == 2 and any(worker.processing for worker in workers.values()))
    busy = next(name for name, worker in workers.items() if worker.processing)
    job = cluster.workers[workers[busy].name].job_id
    said("scancel", "--full", "--signal=KILL", job)
    until(lambda: busy not in workers)
    events.append(f"grew from 0 workers to 2, and lost job {job} while it was busy")


def check(home):
    (home / "study.toml").write_text(STUDY)
    here = stanprog.run_study(home / "study.toml", home / "here", jobs=1, cache=False)
    local, events = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}, []
    settings = {"scheduler_options": local, "log_directory": str(home)}
    settings["worker_extra_args"] = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    with SLURMCluster(cores=1, memory="2GB", **settings) as cluster, Client(cluster):
        threading.Thread(target=grow_then_lose_a_job, args=(cluster, events), daemon=True).start()
        cmdstan.scratch = None  # Stan would now fail on this, the login node.
        with joblib.parallel_config("dask"):
            there = stanprog.run_study(home / "study.toml", home / "there", cache=False)
        tasks = cluster.scheduler.n_tasks
    assert events and there.status == 0, there
    for name in here.analyses["name"]:
        pd.testing.assert_frame_equal(here[name].eyes, there[name].eyes, check_exact=True)
    print(f"ok: {' '.join(said('sinfo', '-V'))} {events[0]}. {tasks} tasks gave identical results.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # munged asks that its socket can be reached.
        with slurm(Path(folder)):
            check(Path(folder))
