"""Finds the functions and classes that steps name, importing their modules as needed."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import sys
import types
from collections.abc import Iterator
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from typing import Any

from ..common.repository import EDITABLE, Repository
from ..common.steps import Named
from ..observing.probes import Probes

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class Missing(Exception):
    """Reports that this version of the repository has nothing of that name."""


class Loader:
    """Loads modules as the recorded commands did, and scripts without running their work."""

    def __init__(self, repository: Repository, probes: Probes) -> None:
        self.modules: dict[tuple[str, str | None], types.ModuleType | None] = {}
        self._repository = repository
        self._probes = probes
        for loader in (SourceFileLoader, ExtensionFileLoader):
            self._note_editable_modules(loader)

    def look_up(self, named: Named) -> Any:
        """Returns what a name stands for."""
        found: Any = self.module(named.module, named.file)
        for name in filter(None, named.attribute.split(".")):
            found = getattr(found, name, None)
        if found is None:
            raise Missing
        return found

    def module(self, name: str, file: str | None) -> types.ModuleType | None:
        """Returns a module, or None if it cannot be loaded."""
        if (name, file) not in self.modules:
            try:
                self.modules[name, file] = self._load(name, file)
            except BaseException:  # A test module may exit, or skip itself.
                self.modules[name, file] = None
        return self.modules[name, file]

    def _note_editable_modules(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(instance: Any, module: types.ModuleType) -> None:
            if self._repository.kind_of(str(instance.path)) == EDITABLE:
                self._repository.modules.add(module.__name__)
            execute(instance, module)

        loader.exec_module = exec_module

    def _load(self, name: str, file: str | None) -> types.ModuleType:
        if file is None:
            return importlib.import_module(name)
        if name == "__main__":
            return self._load_script(file)
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
        specification = importlib.util.spec_from_file_location(name, self._repository.root / file)
        assert specification and specification.loader
        module = sys.modules[name] = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
        return module

    def _load_script(self, file: str) -> types.ModuleType:
        path = self._repository.root / file
        name = f"script {file}"
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        if (path.parent / "__init__.py").exists():
            module.__package__ = path.parent.name
        if self._repository.kind_of(str(path)) == EDITABLE:
            self._repository.modules.add(name)
        tree = self._probes.tree_of(file) or ast.parse(path.read_bytes())
        futures = [each for each in tree.body if getattr(each, "module", "") == "__future__"]
        for statement in _definitions_and_their_needs(list(_top_level(tree.body))):
            with contextlib.suppress(Exception):
                part = ast.Module([*futures, statement], [])
                exec(compile(part, str(path), "exec", dont_inherit=True), vars(module))
        return module


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and "__name__" in _names(statement.test, ast.Load):
            yield from statement.body
        else:
            yield statement


def _definitions_and_their_needs(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Keeps a script's imports and definitions, and whatever sets up the globals that they use."""
    kept = [each for each in statements if _defines(each)]
    needed: set[str] = set()
    for statement in kept:
        parameters = {each.arg for each in ast.walk(statement) if isinstance(each, ast.arg)}
        needed |= _names(statement, ast.Load) - _names(statement, ast.Store) - parameters
        for node in ast.walk(statement):
            needed.update(node.names if isinstance(node, ast.Global) else ())
    for statement in reversed(statements):
        if statement not in kept and needed & _names_changed(statement):
            kept.append(statement)
            needed |= _names(statement, ast.Load)
    return [each for each in statements if each in kept]


def _defines(statement: ast.stmt) -> bool:
    is_path_change = isinstance(statement, ast.Expr) and "sys.path." in ast.unparse(statement)
    kinds = (*_DEFINITIONS, *_IMPORTS)
    return is_path_change or any(isinstance(each, kinds) for each in ast.walk(statement))


def _names_changed(statement: ast.stmt) -> set[str]:
    """Returns the names that a statement binds, assigns into, or calls a method of for effect."""
    names = _names(statement, ast.Store)
    for node in ast.walk(statement):
        if isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store):
            names |= _names(node.value, ast.Load)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            function = node.value.func
            names |= _names(function, ast.Load) if isinstance(function, ast.Attribute) else set()
    return names


def _names(node: ast.AST, use: type) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, use)}
