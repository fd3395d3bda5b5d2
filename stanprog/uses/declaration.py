"""The public name of the simulators."""

from stanprog.core.declaration import Declaration

DECLARATION = Declaration(public=("uses.simulate:simulate",))
