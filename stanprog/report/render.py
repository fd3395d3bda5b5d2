"""A result's report files. Drawing is slow, so a re-run takes them from the cache too."""

from stanprog.core.commands import report_of
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import Context, cache_folder, within


def report_files(result: Result) -> dict[str, bytes]:
    def draw() -> dict[str, str]:
        page = report_of(result.summary["command"])(result)
        return {name: content.decode() for name, content in page.files().items()}

    contents = result.contents() | {"summary": result.summary | {"from_cache": None}}
    with within(Context(cache=cache_folder() if result.use_cache else None)):
        files, _ = cached("report", contents, draw)
    return {name: content.encode() for name, content in files.items()}
