"""The one HTML template, which escapes everything that it is given."""

import functools
from collections.abc import Mapping
from typing import Any

import jinja2


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("stanprog.report", "")
    return jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")


def render(page: Any, summary: Mapping[str, Any]) -> bytes:
    return _template().render(page=page, summary=summary).encode()
