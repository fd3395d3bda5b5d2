"""The one HTML template, which escapes everything that it is given."""

from collections.abc import Mapping
from typing import Any

import jinja2


def render(page: Any, summary: Mapping[str, Any]) -> bytes:
    loader = jinja2.PackageLoader("stanprog.report", "")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    return template.render(page=page, summary=summary).encode()
