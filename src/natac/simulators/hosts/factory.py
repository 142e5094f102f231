"""What a fresh interpreter needs in order to build an object as this one would."""

import io
import pickle
import pkgutil
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, fields, replace
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from natac.errors import NatacError


class PackedFactory:
    """A function with no arguments, and the environments that the user's program registered."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self.specs = []
        carried = _modules_loaded_by_path()
        for module in carried:
            cloudpickle.register_pickle_by_value(module)
        try:
            for spec in gym.registry.values():
                with suppress(Exception):  # Most are never used. One that is will be missed.
                    self.specs.append(_pack(spec))
            self.build = _pack(build)
        except Exception as error:
            raise NatacError(
                f"The environment's factory can't be sent to a worker ({error}): "
                "let it open files and connections itself, or use --workers 1."
            ) from error
        finally:
            for module in carried:
                cloudpickle.unregister_pickle_by_value(module)

    def open(self) -> Any:
        warnings.filterwarnings("ignore", ".*Overriding environment")
        for packed in self.specs:
            with suppress(Exception):
                spec = pickle.loads(packed)
                gym.registry[spec.id] = spec
        try:
            build = pickle.loads(self.build)
        except Exception as error:
            raise NatacError(
                f"A worker can't load the environment ({type(error).__name__}: {error}): "
                "make its module importable there, or use --workers 1 without --ray."
            ) from error
        return build()


def _modules_loaded_by_path() -> list[ModuleType]:
    """No import would find these, so their code travels, as that of `__main__` does."""
    already = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in list(sys.modules.items())
        if name not in ("__main__", *already)
        and "." not in name
        and type(module) is ModuleType
        and vars(module).get("__name__") == name
        and str(vars(module).get("__file__")).endswith(".py")
        and not any(finder.find_spec(name, None) for finder in sys.meta_path)
    ]


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """An entry point such as "__main__:Shop" would name another module in a worker."""
        if isinstance(value, EnvSpec | WrapperSpec) and isinstance(value.entry_point, str):
            module = value.entry_point.partition(":")[0]
            if module in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
                resolved = replace(value, entry_point=pkgutil.resolve_name(value.entry_point))
                return resolved.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and _is_equinox(value):
            make, arguments, *state = reduced
            own = {x.name: dict(x.metadata) for x in fields(value)}
            return _class_with_fields, (own, make, *arguments), *state
        return reduced


def _is_equinox(kind: type) -> bool:
    return "equinox" in sys.modules and issubclass(kind, sys.modules["equinox"].Module)


def _class_with_fields(own: dict[str, Any], make: Callable[..., type], *arguments: Any) -> type:
    """cloudpickle makes an empty class and fills it in, but Equinox notes its fields at once."""
    metaclass, name, bases, namespace, *rest = arguments
    namespace = namespace | {key: field(metadata=metadata) for key, metadata in own.items()}
    return make(metaclass, name, bases, namespace | {"__annotations__": dict.fromkeys(own)}, *rest)


def _pack(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
