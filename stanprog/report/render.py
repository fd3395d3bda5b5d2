"""A result's report files and figures. Drawing is slow, so the files are cached."""

from typing import Any

from stanprog.core.commands import report_of
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import Context, cache_folder, within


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
    with within(Context(cache=cache_folder() if result.use_cache else None)):
        files, _ = cached("report", contents, draw)
    return {name: content.encode() for name, content in files.items()}


def report_figures(result: Result) -> dict[str, Any]:
    return _page(result).drawn
