"""A result's report files and figures."""

from typing import Any

from stanprog.core.commands import report_of
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import Context, cache_folder, within

# Drawing these costs less than finding them in the cache.
NOT_CACHED = ("rates", "predict", "backtest", "detection", "power")


def _page(result: Result) -> Any:
    if "parts" in result.details:
        from stanprog.report import outcomes

        return outcomes.build(result)
    return report_of(result.summary["command"])(result)


def report_files(result: Result) -> dict[str, bytes]:
    def draw() -> dict[str, str]:
        files = _page(result).files()
        if "pages" in result.details:
            from stanprog.report import patients

            files["patients.html"] = patients.build(result).files()["report.html"]
        return {name: content.decode() for name, content in files.items()}

    contents = result.contents() | {"summary": result.summary | {"from_cache": None}}
    kept = result.use_cache and result.summary["command"] not in NOT_CACHED
    with within(Context(cache=cache_folder() if kept else None)):
        files, _ = cached("report", contents, draw)
    return {name: content.encode() for name, content in files.items()}


def report_figures(result: Result) -> dict[str, Any]:
    from stanprog.report.pyplot import as_figure

    return {name: as_figure(chart) for name, chart in _page(result).drawn.items()}
