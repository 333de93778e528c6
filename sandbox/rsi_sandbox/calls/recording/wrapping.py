"""Puts a listener between protected code and the editable code that it calls.

A module's own names stay as they are: only other code that asks it for a function gets a wrapper.
So editable code calls its own functions at full speed, and tools such as Numba see the real ones.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from typing import Any, NamedTuple, Protocol

from ..common.process import hidden, seed_library
from ..common.repository import EDITABLE, PROTECTED, Repository
from ..common.steps import Arguments, Named

# A hash may change freely, and the rest are Python's own business.
_IGNORED_METHODS = {
    *("__hash__", "__sizeof__", "__dir__", "__del__", "__post_init__", "__attrs_post_init__"),
    *("__getattribute__", "__getattr__", "__setattr__", "__delattr__", "__annotate_func__"),
    *("__get__", "__set__", "__delete__", "__set_name__", "__annotate__"),
    *("__init_subclass__", "__class_getitem__", "__subclasshook__", "__instancecheck__"),
    *("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__"),
}
_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_get_frame = sys._getframe


class Entry(NamedTuple):
    """Names a way into editable code. `how` and `member` are as in a step."""

    name: str
    how: str
    member: str = ""


Finish = Callable[[Any, "BaseException | None"], None]
"""Takes a call's result and its exception."""


class Listener(Protocol):
    """Hears of each call from protected code."""

    def begin(self, entry: Entry, arguments: Arguments) -> Finish | None:
        """Returns what to call once the call is over, if anything."""


class Wrappers:
    """Wraps editable code as it is loaded. `names` says where each global object was found."""

    listener: Listener

    def __init__(self, repository: Repository) -> None:
        self.names: dict[int, tuple[Named, Any]] = {}
        self._repository = repository
        self._is_inside = False  # One flag for all threads: editable code may start its own.
        self._wrappers: dict[int, Any] = {}
        self._classes: set[type] = set()

    def install(self, seed: int) -> None:
        """Starts to watch imports, and the script that Python is about to run."""
        for loader in (SourceFileLoader, ExtensionFileLoader):
            self._watch_loader(loader, seed)
        sys.setrecursionlimit(2 * sys.getrecursionlimit())  # A wrapped method takes two frames.
        sys.settrace(self._wait_for_script)

    def _watch_loader(self, loader: Any, seed: int) -> None:
        execute = loader.exec_module

        @hidden
        def exec_module(instance: Any, module: types.ModuleType) -> None:
            if self._repository.kind_of(str(instance.path)) != EDITABLE:
                execute(instance, module)
                with contextlib.suppress(AttributeError):
                    seed_library(instance.name, seed)
                return
            self._repository.modules.add(module.__name__)
            execute(instance, module)
            with contextlib.suppress(Exception):
                self._wrap_module(module, self._repository.path_of(str(instance.path)))

        loader.exec_module = exec_module

    def _wait_for_script(self, frame: types.FrameType, *_: object) -> Any:
        """Traces an editable script until its last definition, to wrap each as it appears."""
        code = frame.f_code
        if code.co_name != "<module>" or frame.f_globals.get("__name__") != "__main__":
            return None
        if self._repository.kind_of(code.co_filename) != EDITABLE:
            sys.settrace(None)
            return None
        self._repository.modules.add("__main__")
        file = self._repository.path_of(code.co_filename)
        bodies = [each for each in code.co_consts if isinstance(each, types.CodeType)]
        waiting = {each.co_name for each in bodies if not each.co_name.startswith("<")}

        def on_line(frame: types.FrameType, *_: object) -> Any:
            for name in waiting & frame.f_globals.keys():
                waiting.remove(name)
                value = frame.f_globals[name]
                frame.f_globals[name] = self._for_protected(value, Named("__main__", file, name))
            if not waiting:
                sys.settrace(None)
            return on_line

        return on_line

    def _wrap_module(self, module: types.ModuleType, file: str | None) -> None:
        module_name = module.__name__
        for name, value in list(vars(module).items()):
            self._for_protected(value, Named(module_name, file, name))
        base: Any = type(module)

        @hidden
        def get_attribute(module: types.ModuleType, name: str) -> Any:
            value = base.__getattribute__(module, name)
            if name.startswith("__"):
                return value
            caller = self._repository.kind_of(_get_frame(1).f_code.co_filename)
            if caller != PROTECTED and not self._is_entry(_get_frame(1)):
                return value
            return self._for_protected(value, Named(module_name, file, name), is_asked_for=True)

        module.__class__ = type(base.__name__, (base,), {"__getattribute__": get_attribute})

    def _for_protected(self, value: Any, named: Named, *, is_asked_for: bool = False) -> Any:
        """Notes a global's name, and returns what protected code should get in its place."""
        kind = type(value)
        if issubclass(kind, type):
            if not self._repository.owns(value):
                return value
            self._wrap_class(value)
        elif kind is not object and not self._repository.owns(kind):
            if not self._is_editable_function(value):
                return value
            if id(value) not in self._wrappers:
                entry = Entry(f"{named.module}:{named.attribute}", "call")
                wrapper = self._wrap(value, entry)
                self._wrappers[id(value)] = self._wrappers[id(wrapper)] = wrapper
        # The name that protected code uses is the one that a change must keep.
        for each in (value, self._wrappers.get(id(value), value)):
            if is_asked_for or id(each) not in self.names:
                self.names[id(each)] = named, each
        return self._wrappers.get(id(value), value)

    def _is_editable_function(self, value: Any) -> bool:
        if not callable(value):
            return False
        if type(value) is functools.partial:
            return self._is_editable_function(value.func)
        try:
            return value.__module__ in self._repository.modules
        except Exception:
            return False

    def _wrap_class(self, cls: type) -> None:
        for base in cls.__mro__:
            if base in self._classes or base.__module__ not in self._repository.modules:
                continue
            self._classes.add(base)
            for name, member in list(vars(base).items()):
                is_private = name.startswith("_") and not name.endswith("__")
                if not is_private and name not in _IGNORED_METHODS:
                    with contextlib.suppress(AttributeError, TypeError):  # A compiled class.
                        self._wrap_member(base, name, member)

    def _wrap_member(self, cls: type, name: str, member: Any) -> None:
        entry = Entry(f"{cls.__module__}:{cls.__name__}.{name}", "method", name)
        kind = type(member)
        wrapped: Any
        if name == "__new__":
            if "__init__" in vars(cls) or type(cls).__module__ == "enum":
                return
            wrapped = staticmethod(self._wrap(member.__func__, entry))
        elif kind is staticmethod:
            wrapped = staticmethod(self._wrap(member.__func__, entry, owner=cls))
        elif kind is classmethod:
            wrapped = classmethod(self._wrap(member.__func__, entry))
        elif kind is property and member.fget:
            wrapped = member.getter(self._wrap(member.fget, entry._replace(how="get")))
            if member.fset:
                setter = Entry(f"{entry.name}=", "set", name)
                wrapped = wrapped.setter(self._wrap(member.fset, setter))
        elif kind is types.FunctionType or hasattr(member, "cache_info"):
            wrapped = self._wrap(member, entry)
        else:
            return
        setattr(cls, name, wrapped)

    def _is_entry(self, caller: types.FrameType) -> bool:
        return not self._is_inside and self._repository.is_protected_caller(caller)

    def _wrap(self, original: Any, entry: Entry, owner: type | None = None) -> Any:
        subject = original if entry.how == "call" else owner

        @hidden
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._is_inside or not self._is_entry(_get_frame(1)):
                return original(*args, **kwargs)
            self._is_inside = True
            finish = self._begin(entry, subject, args, kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                _tell(finish, None, error)
                raise
            else:
                return self._hand_over(result, entry, finish)
            finally:
                self._is_inside = False

        is_plain = type(original) is types.FunctionType
        if is_plain and not original.__code__.co_flags & _GENERATOR_FLAGS:
            return functools.wraps(original)(wrapper)
        return _Proxy(original, wrapper)

    def _begin(self, entry: Entry, subject: Any, args: Any, kwargs: Any) -> Finish | None:
        try:
            if subject is None:
                return self.listener.begin(entry, Arguments(args[0], args[1:], kwargs))
            return self.listener.begin(entry, Arguments(subject, args, kwargs))
        except Exception:  # Nothing that goes wrong here may reach the user's program.
            return None

    def _hand_over(self, result: Any, entry: Entry, finish: Finish | None) -> Any:
        kind = type(result)
        if kind is types.CoroutineType and finish:
            return self._awaited(result, finish)
        if kind is types.FunctionType and id(result) not in self.names and result.__closure__:
            if self._repository.kind_of(result.__code__.co_filename) == EDITABLE:
                result = self._wrap(result, Entry(f"{entry.name}()", "call"))
        elif issubclass(kind, type):
            self._wrap_class(result)
        _tell(finish, result, None)
        return result

    async def _awaited(self, coroutine: Any, finish: Finish) -> Any:
        try:
            result = await coroutine
        except Exception as error:
            self._tell_later(finish, None, error)
            raise
        self._tell_later(finish, result, None)
        return result

    def _tell_later(self, finish: Finish, result: Any, error: BaseException | None) -> None:
        was_inside = self._is_inside
        self._is_inside = True
        _tell(finish, result, error)
        self._is_inside = was_inside


def _tell(finish: Finish | None, result: Any, error: BaseException | None) -> None:
    if finish:
        with contextlib.suppress(Exception):
            finish(result, error)


class _Proxy:
    """Wraps what a plain function cannot pass for, such as a coroutine function or a cache."""

    def __init__(self, original: Any, wrapper: Any) -> None:
        self.__wrapped__ = original
        self.__doc__ = original.__doc__
        self.__module__ = getattr(original, "__module__", "")
        self._rsi_wrapper = wrapper

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce_ex__(self, protocol: Any) -> str:
        return str(self.__wrapped__.__qualname__)

    @hidden
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._rsi_wrapper(*args, **kwargs)
