"""Scoring new eyes from a model.json, with no refit and no CmdStan."""
