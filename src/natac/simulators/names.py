"""From the text that names a simulator, a wrapper or a controller to its function."""

import ast
import importlib
import pkgutil
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from natac.errors import NatacError
from natac.simulators.environment import CostInInfo, blame_simulator


def find_maker(name: str) -> Callable[..., Any]:
    """A registered id, with or without its module; failing that, a function or class there."""
    module_name, _, last = name.rpartition(":")
    module = _imported(module_name, name) if module_name else None
    if spec := registered(last):
        return partial(_made, spec)
    if module and callable(maker := _attribute(module, last)):
        return maker
    raise NatacError(f"Can't make {name} ({_why_unknown(last)}): {_cure(module)}.")


def _made(spec: gym.envs.registration.EnvSpec, **kwargs: Any) -> gym.Env:
    """Gymnasium's own wrappers take no step of six values, so its cost is moved below them."""
    env = layer = gym.make(spec, **kwargs)
    while isinstance(layer, gym.Wrapper):
        if layer.env is env.unwrapped and not type(layer.env).__module__.startswith("gymnasium."):
            layer.env = CostInInfo(layer.env)
            break
        layer = layer.env
    return env


def find_wrapper(name: str) -> Callable[..., Any]:
    """module:Class, with any literal arguments that follow the environment, as in Class(size=4)."""
    path, bracket, arguments = (part.strip() for part in name.partition("("))
    wrapper = _find(path, "wrapper", "module:Class, such as gymnasium.wrappers:FlattenObservation")
    if not bracket:
        return wrapper
    try:
        call: Any = ast.parse(f"wrapper({arguments}", mode="eval").body
        if not isinstance(call.func, ast.Name):
            raise ValueError(name)
        values = [ast.literal_eval(x) for x in call.args]
        keywords = {x.arg: ast.literal_eval(x.value) for x in call.keywords}
    except (SyntaxError, ValueError, AttributeError, TypeError):
        raise NatacError(
            f"Can't read the arguments of the wrapper {name}: write plain values, "
            "as in Class(size=4, mode='last')."
        ) from None
    return partial(_wrapped, wrapper, values, keywords)


def _wrapped(wrapper: Callable[..., Any], values: Any, keywords: Any, env: Any) -> Any:
    return wrapper(env, *deepcopy(values), **deepcopy(keywords))


def find_controller(name: str) -> Callable[..., Any]:
    return _find(name, "controller", "module:function")


def _find(name: str, kind: str, form: str) -> Callable[..., Any]:
    module_name, _, last = name.rpartition(":")
    found = module_name and _attribute(_imported(module_name, name), last)
    if not callable(found):
        raise NatacError(f"Can't find the {kind} {name}: write it as {form}.")
    return found


def name_of(wrapper: Any) -> str:
    """A run stores no code, so a wrapper has to be found again by its name."""
    if isinstance(wrapper, str):
        return wrapper
    module = sys.modules.get(getattr(wrapper, "__module__", ""))
    if module and _attribute(module, getattr(wrapper, "__qualname__", "")) is wrapper:
        return f"{module.__name__}:{wrapper.__qualname__}"
    raise NatacError(
        "A wrapper is stored by name, and this one has none: pass a module's own class or "
        "function, or write its arguments as in 'module:Class(size=4)'."
    )


def _imported(module: str, name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    with blame_simulator():
        try:
            return importlib.import_module(module)
        except ImportError as error:
            raise NatacError(
                f"Can't make {name} ({error}): install it, or start in your module's folder, "
                "and name it without .py."
            ) from error


def _attribute(module: ModuleType, path: str) -> Any:
    try:
        return pkgutil.resolve_name(f"{module.__name__}:{path}")
    except (AttributeError, ValueError):
        return None


def registered(name: str) -> gym.envs.registration.EnvSpec | None:
    """An id with no version is its newest, as for `gymnasium.make`."""
    versions = [x for x in gym.registry.values() if x.id.removesuffix(f"-v{x.version}") == name]
    return gym.registry.get(name) or max(versions, key=lambda x: x.version or 0, default=None)


def _why_unknown(name: str) -> str:
    """Gymnasium knows near misses and retired versions."""
    try:
        gym.spec(name)
    except gym.error.Error as error:
        return " ".join(str(error).split()).rstrip(".?")
    return "it is not registered"


def _cure(module: ModuleType | None) -> str:
    if module is None:
        return "check the id; one from a package or your own file is module:Id"
    calls = [x for x in dir(module) if x.startswith("register_") and callable(getattr(module, x))]
    call = f"{module.__name__}.{calls[0]}()" if calls else "a call"
    return (
        f"check the name; if the package needs {call} to register its ids, make that call in a "
        "module of your own, and name yours before the colon"
    )
