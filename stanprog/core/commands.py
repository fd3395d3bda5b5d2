"""Every folder's declaration, gathered. This is the only module that imports by name."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from stanprog.core.declaration import Declaration
from stanprog.core.options import Options


def resolve(path: str) -> Any:
    """What a "module:name" path inside stanprog names."""
    module, name = path.split(":")
    return getattr(import_module(f"stanprog.{module}"), name)


def _declarations() -> list[Declaration]:
    package = Path(__file__).parent.parent
    paths = [*package.glob("*/declaration.py"), *package.glob("*/*/declaration.py")]
    folders = sorted(".".join(path.parent.relative_to(package).parts) for path in paths)
    modules = [import_module(f"stanprog.{folder}.declaration") for folder in folders]
    found = [module.DECLARATION for module in modules if hasattr(module, "DECLARATION")]
    return sorted(found, key=lambda declaration: declaration.rank)


DECLARATIONS = _declarations()
COMMANDS = {name: one for each in DECLARATIONS for name, one in each.commands.items()}
SIMULATORS = {name: one for each in DECLARATIONS for name, one in each.simulators.items()}
HOOKS = {name: path for each in DECLARATIONS for name, path in each.hooks.items()}
PUBLIC = {
    path.split(":")[1]: path
    for each in DECLARATIONS
    for path in [*(command.function for command in each.commands.values()), *each.public]
} | {"load": "core.result:load"}


def public(name: str) -> Any:
    return resolve(PUBLIC[name])


def hook(name: str) -> Callable[..., Any]:
    """A function of a higher layer, which that layer has declared."""
    return resolve(HOOKS[name])


def function_of(command: str) -> Callable[..., Any]:
    return resolve(COMMANDS[command].function)


def options_of(command: str) -> type[Options]:
    return resolve(COMMANDS[command].options)


def report_of(command: str) -> Callable[..., Any]:
    """The module `report/<command>.py` has `build(result) -> Page`."""
    return resolve(f"report.{command}:build")


def simulator(kind: str) -> Callable[..., Any]:
    return resolve(SIMULATORS[kind].function)


def table_rule(command: str, table: str) -> Callable[..., Any] | None:
    """A released table's own rule, if it has one."""
    path = COMMANDS[command].release.tables[table].edit
    return resolve(path) if path else None
