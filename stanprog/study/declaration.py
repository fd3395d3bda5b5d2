"""The public names of studies and releases."""

from stanprog.core.declaration import Declaration

DECLARATION = Declaration(
    public=("study.run:run_study", "study.release:release", "study.reproduce:reproduce")
)
