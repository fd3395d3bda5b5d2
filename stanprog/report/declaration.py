"""How a result reaches its report."""

from stanprog.core.declaration import Declaration

DECLARATION = Declaration(
    hooks={"report": "report.render:report_files", "figures": "report.render:report_figures"}
)
