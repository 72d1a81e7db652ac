"""Where a user's game is written, and how its code reaches a process that lacks the files."""

import atexit
import importlib
import importlib.util
import os
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from rllib_aprl import files, scope
from rllib_aprl.errors import InputError

MAIN = "__main__"

Texts = Mapping[str, bytes]  # of Python files, by their paths below a source's root

_LONE = "own_game_"  # begins the name of a lone file's module

# By name, the user's modules that we were the first to import, with their files and texts.
_imported: dict[str, tuple[Path, bytes]] = {}


@dataclass(frozen=True)
class Source:
    """An installed module, or else a module or lone file in the folder `root`."""

    root: Path | None
    module: str  # a lone file's ends in .py

    @classmethod
    def find(cls, text: str) -> "Source":
        """From `module`, `file.py` or `folder/module`. Nothing is imported."""
        path = Path(text).expanduser()
        if path.suffix.lower() == ".py":
            return cls._of_file(path.resolve())
        if not all(part.isidentifier() for part in path.name.split(".")):
            raise InputError(f"'{text}' is neither a module's name nor a file that ends in .py.")
        root = path.parent.resolve() if path.name != text else _root_of(text.partition(".")[0])
        if root is not None and (root / f"{path.name}.py").is_file():
            return cls._of_file(root / f"{path.name}.py")
        return cls(root, path.name)

    @classmethod
    def _of_file(cls, path: Path) -> "Source":
        """A file in a package is imported as part of it, so that its relative imports work."""
        root = path.parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root = root.parent
        if root == path.parent or not path.stem.isidentifier():
            return cls(path.parent, path.name)
        parts = path.relative_to(root).with_suffix("").parts
        return cls(root, ".".join(parts).removesuffix(".__init__"))

    def __str__(self) -> str:
        return self.module if self.root is None else str(self.root / self.module)

    def load(self) -> ModuleType:
        """Runs the user's code."""
        before = set(sys.modules)
        try:
            return self._import()
        finally:
            for name, path in self._files(sys.modules.keys() - before).items():
                _imported[name] = path, path.read_bytes()

    def _import(self) -> ModuleType:
        if self.root is None:
            return importlib.import_module(self.module)
        if str(self.root) not in sys.path:
            sys.path.append(str(self.root))  # last, so that no file there hides a library
        importlib.invalidate_caches()
        if self.module.lower().endswith(".py"):
            return _load_file(self.root / self.module)
        if (found := _root_of(top := self.module.partition(".")[0])) != self.root:
            other = f"the one in {found}" if found else "an installed one"
            raise InputError(
                f"The package '{top}' in {self.root} is missing, or hidden by {other}."
            )
        return importlib.import_module(self.module)

    def texts(self) -> Texts:
        """The user's files that have been imported from below `root`."""
        paths = sorted(set(self._files(list(sys.modules)).values()))
        return {path.relative_to(self.root or "").as_posix(): path.read_bytes() for path in paths}

    def _files(self, modules: Iterable[str]) -> dict[str, Path]:
        """By name, those of the `modules` that are the user's."""
        if self.root is None:
            return {}
        named = {n: vars(m).get("__file__") for n in modules if _is_plain(m := sys.modules.get(n))}
        paths = {n: Path(f) for n, f in named.items() if f and not f.startswith(_libraries())}
        return {
            name: path
            for name, path in paths.items()
            if path.suffix.lower() == ".py" and path.is_relative_to(self.root) and path.is_file()
        }

    def holding(self, texts: Texts) -> "Source":
        """Itself if this machine has `texts` there, or else a copy in a temporary folder."""
        root = self.root
        if root is None or self._is_imported() or all(_holds(root / n, texts[n]) for n in texts):
            return self
        return replace(self, root=_unpacked(tuple(texts.items())))

    def _is_imported(self) -> bool:
        """Whether this process has it from `root`, whatever has become of the files since."""
        if self.module.lower().endswith(".py"):
            return _own_name(Path(str(self))) in sys.modules
        return self.module in sys.modules and _root_of(self.module.partition(".")[0]) == self.root


@scope.before_each_command
def _forget_outdated() -> None:
    """A lone file is run anew, since it may read data as it is imported.

    The caller may have imported any other module too, so those stay until one has been edited.
    """
    edited = not all(_holds(*each) for n, each in _imported.items() if not n.startswith(_LONE))
    for name in [name for name in _imported if edited or name.startswith(_LONE)]:
        del _imported[name]
        sys.modules.pop(name, None)


def _holds(path: Path, text: bytes) -> bool:
    """A worker may have another version of a file, and the user may edit one during a run."""
    try:
        return path.read_bytes() == text
    except OSError:
        return False


def _is_plain(module: object) -> bool:
    return type(module) is ModuleType and vars(module).get("__name__") != MAIN


@cache
def _libraries() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders.append(str(Path(files.__file__).parent))
    return tuple(f"{f}{os.sep}" for folder in folders for f in (folder, Path(folder).resolve()))


def _root_of(top: str) -> Path | None:
    """The folder that holds a top-level module, unless it is installed or nowhere."""
    if top == MAIN:
        return None
    try:
        spec = importlib.util.find_spec(top) or PathFinder.find_spec(top, [str(Path.cwd())])
    except ValueError:  # it is imported, and came from no file
        return None
    if spec is None or not (spec.submodule_search_locations or spec.has_location):
        return None
    place = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])))
    return None if f"{place}{os.sep}".startswith(_libraries()) else place.parent.resolve()


def _own_name(path: Path) -> str:
    """For a lone file's module, because many games are called `game.py`."""
    return f"{_LONE}{files.short_digest(str(path))}"


def _load_file(path: Path) -> ModuleType:
    name = _own_name(path)
    if name in sys.modules:
        return sys.modules[name]
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the game's path, or put the file back.")
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


@cache
def _unpacked(texts: tuple[tuple[str, bytes], ...]) -> Path:
    root = Path(tempfile.mkdtemp(prefix="rllib_aprl-game-")).resolve()
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    for name, text in texts:
        files.write_bytes(root / name, text)
    sys.path.insert(0, str(root))  # before any other version, on a path that Ray has handed on
    return root
