"""The engine's public names."""

from stanprog.core.declaration import Declaration

DECLARATION = Declaration(public=("engine.upkeep:manage_cache", "engine.doctor:doctor"))
