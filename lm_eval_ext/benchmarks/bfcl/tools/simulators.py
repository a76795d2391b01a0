"""Imports upstream's simulator classes from the pinned wheel, and keeps them out of `sys.modules`."""

import builtins
import datetime
import zipimport
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from lm_eval_ext.api.task import DEFAULT_DATE

SIMULATORS = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TwitterAPI": "posting_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "VehicleControlAPI": "vehicle_control",
}
# A class's module and its file of function descriptions have the same name.
MODULES = SIMULATORS | {
    "MemoryAPI_kv": "memory_kv",
    "MemoryAPI_vector": "memory_vector",
    "MemoryAPI_rec_sum": "memory_rec_sum",
    "WebSearchAPI": "web_search",
}
_PACKAGE = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"
# Upstream's modules import these to write snapshot files, which the pack never does.
_UNUSED = {
    "overrides": SimpleNamespace(final=lambda method: method),
    "bfcl_eval.utils": SimpleNamespace(
        get_directory_structure_by_id=None, is_first_memory_prereq_entry=None, is_memory_prereq=None
    ),
}


def simulator(
    wheel: Path, name: str, state: Mapping[str, Any], long_context: bool, date: datetime.date = DEFAULT_DATE
) -> Any:
    """Returns a new instance of the named simulator in the given state. For it, today is `date`."""
    module = _travel_module(wheel, date) if name == "TravelAPI" else _shared_module(wheel, MODULES[name])
    instance = getattr(module, name)()
    if name != "MathAPI":
        instance._load_scenario(deepcopy(state), long_context=long_context)
    # With long_context this class shares records with its module, so changes would reach other items.
    return deepcopy(instance) if long_context and name == "TravelAPI" else instance


def load_module(wheel: Path, name: str, stand_ins: Mapping[str, Any]) -> ModuleType:
    """Imports a module from the wheel. For this module alone, `stand_ins` replace the libraries that they name."""
    importing: Callable[..., Any] = builtins.__import__

    def find(wanted: str, *rest: Any) -> Any:
        if wanted.startswith(f"{_PACKAGE}."):
            return _shared_module(wheel, wanted.rpartition(".")[2])
        return stand_ins.get(wanted) or _UNUSED.get(wanted) or importing(wanted, *rest)

    importer = zipimport.zipimporter(str(wheel.joinpath(*_PACKAGE.split("."))))
    spec = importer.find_spec(name)
    assert spec and spec.loader
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": find}
    spec.loader.exec_module(module)
    return module


@cache
def _shared_module(wheel: Path, name: str) -> ModuleType:
    return load_module(wheel, name, {})


@cache
def _travel_module(wheel: Path, date: datetime.date) -> ModuleType:
    """This simulator works out a traveller's age from today's date."""

    class Fixed(datetime.datetime):
        @classmethod
        def today(cls) -> "Fixed":
            return cls(date.year, date.month, date.day)

    return load_module(wheel, MODULES["TravelAPI"], {"datetime": SimpleNamespace(datetime=Fixed)})
