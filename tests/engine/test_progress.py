"""Progress lines in a log."""

from stanprog.core.options import Options
from stanprog.engine.context import progress, running


def test_a_line_is_written_once_in_each_run(capsys):
    for _ in range(2):
        with running(Options()):
            for label in ("Fitting", "Scoring", "Fitting", ""):
                with progress(label, 2) as tick:
                    tick()
        assert capsys.readouterr().err == "Fitting ...\nScoring ...\n"


def test_a_long_step_gives_the_time_left_ever_more_seldom(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr("stanprog.engine.context.time.monotonic", lambda: now[0])
    with running(Options()), progress("Sampling", 1000) as tick:
        for _ in range(200):
            now[0] += 1
            tick(5)
    assert capsys.readouterr().err.splitlines() == [
        "Sampling ...",
        "Sampling: 5% done, about 3 minutes left",
        "Sampling: 12% done, about 3 minutes left",
        "Sampling: 24% done, about 3 minutes left",
        "Sampling: 41% done, about 2 minutes left",
        "Sampling: 66% done, about 67 seconds left",
    ]
