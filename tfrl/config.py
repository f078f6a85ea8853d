"""Reading gin files, and keeping users' settings from being ignored."""

import contextlib
import difflib
import importlib
import inspect
import io
import os
import pprint
import sys
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin
from gin import config as gin_internals
from gin import config_parser

from tfrl.errors import TfrlError

SHIPPED = Path(__file__).parent / "gin_configs"
_CONFIGURABLE_MODULES = (
    "tfrl.agents.curl",
    "tfrl.agents.drqv2",
    "tfrl.agents.forward_backward",
    "tfrl.agents.ppo",
    "tfrl.agents.rainbow",
    "tfrl.agents.random",
    "tfrl.agents.sac",
    "tfrl.agents.spr",
    "tfrl.agents.successor_features",
    "tfrl.agents.td3",
    "tfrl.agents.trpo",
    "tfrl.augment.geometric",
    "tfrl.augment.photometric",
    "tfrl.augment.states",
    "tfrl.distributed.plan",
    "tfrl.training.meta",
    "tfrl.training.off_policy",
    "tfrl.training.offline",
    "tfrl.training.on_policy",
)
_QUOTING = """Text needs quotes, inside the shell's own: --gin_bindings="Networks.precision='float32'"."""


class Config:
    """Loads files, then bindings, into gin's global state."""

    def __init__(
        self, files: Sequence[str | os.PathLike[str]], bindings: Sequence[str] = (), inherited: bool = False
    ) -> None:
        """`inherited` files are another run's record, and may hold settings that this one does not use."""
        for module in _CONFIGURABLE_MODULES:
            importlib.import_module(module)
        gin.clear_config()
        self.name = "+".join(Path(file).stem for file in files)
        self._users: dict[str, str] = {}  # Where the user, and not a shipped file, set each name.
        for name in files:
            self._load(_find(name, Path()), ())
        if inherited:
            self._users.clear()
        for binding in bindings:
            self._parse(binding, "--gin_bindings", Path(), ())
        for reference in gin_internals.iterate_references(gin_internals._CONFIG, to=gin.get_configurable("gin.macro")):
            if reference.config_key not in gin_internals._CONFIG:
                raise TfrlError(f"The config uses {reference}, but no line gives that macro a value.")

    def check_all_used(self) -> None:
        """Once everything is built: gin is silent about a misspelt scope or macro, or a part that is not in use."""
        used = settings()
        unused = [f"  {name} ({where})" for name, where in self._users.items() if name not in used]
        if unused:
            raise TfrlError("\n".join(["Nothing in this run uses these settings. Correct or remove them:", *unused]))

    def differences(self, previous: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """Settings that changed, as (before, now). One that a later release added counts only if the user set it."""
        return {
            name: (previous.get(name, "not set"), value)
            for name, value in settings().items()
            if previous.get(name, None if name in self._users else value) != value
        }

    def _load(self, path: Path, including: tuple[Path, ...]) -> None:
        if path.resolve() in including:
            raise TfrlError("These configs include each other: " + " -> ".join(map(str, [*including, path])))
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise TfrlError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        self._parse(text, str(path), path.parent, (*including, path.resolve()))

    def _parse(self, text: str, source: str, folder: Path, including: tuple[Path, ...]) -> None:
        """Gin's own parser cannot look for an include beside its file, or tell who set what."""
        shipped = bool(including) and including[-1].is_relative_to(SHIPPED.resolve())
        with _explained(source):
            statements = config_parser.ConfigParser(io.StringIO(text), gin_internals.ParserDelegate())
            for statement in statements:
                where = f"{source}, line {statement.location.line_num}" if including else source
                if isinstance(statement, config_parser.IncludeStatement):
                    self._load(_find(statement.filename, folder, including[-1:]), including)
                elif isinstance(statement, config_parser.ImportStatement):
                    sys.path.extend({str(folder.resolve()), os.getcwd()} - set(sys.path))
                    with _explained(where):
                        gin.parse_config(statement.format())  # So that operative.gin repeats the import.
                elif isinstance(statement, config_parser.BindingStatement):
                    with _explained(where):
                        name = _bind(statement)
                    if not shipped:
                        self._users[name] = where


def run_bindings(flags: Mapping[str, Any]) -> list[str]:
    """The lines of gin for those of `Run`'s settings that flags gave."""
    return [f"Run.{name} = {value!r}" for name, value in flags.items() if value is not None]


def settings() -> dict[str, str]:
    """Every setting in force, by name. Dictionaries are sorted, as they are in operative.gin."""
    return {
        _name(scope, selector, parameter): pprint.pformat(value, width=sys.maxsize)
        for (scope, selector), parameters in sorted(gin_internals._OPERATIVE_CONFIG.items())
        for parameter, value in sorted(parameters.items())
    }


def _bind(statement: Any) -> str:
    scope, selector, parameter = statement.scope, statement.selector, statement.arg_name
    if not parameter:
        scope, selector, parameter = "/".join(filter(None, [scope, selector])), "gin.macro", "value"
    try:
        key = gin_internals.ParsedBindingKey.parse((scope, selector, parameter))
    except ValueError as error:
        raise ValueError(f"{str(error).splitlines()[0]}{_suggestion(f'{selector}.{parameter}')}") from error
    gin.bind_parameter(key, statement.value)
    return _name(scope, key.complete_selector, parameter)


def _name(scope: str, selector: str, parameter: str) -> str:
    if selector == "gin.macro":
        return f"%{scope}"
    return "/".join(filter(None, [scope, f"{selector.rpartition('.')[2]}.{parameter}"]))


def _suggestion(misspelt: str) -> str:
    known = [
        f"{configurable.name}.{parameter}"
        for selector, configurable in gin_internals._REGISTRY.items()
        if not selector.startswith(("tf_agents.", "gin.", "tf."))
        for parameter in inspect.signature(configurable.wrapped).parameters
    ]
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(misspelt, known, 1))


def _find(name: str | os.PathLike[str], folder: Path, skip: tuple[Path, ...] = ()) -> Path:
    """Look in `folder`, the working directory, then the shipped configs. So a user's drq.gin can include ours."""
    found = [path for path in (base / Path(name).expanduser() for base in (folder, Path(), SHIPPED)) if path.is_file()]
    if not found:
        shipped = ", ".join(sorted(path.name for path in SHIPPED.glob("*.gin")))
        raise TfrlError(f"There is no config {os.fspath(name)!r}. The shipped ones are {shipped}.")
    return next((path for path in found if path.resolve() not in skip), found[0])


@contextlib.contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise TfrlError(f"{where}, line {error.lineno}: {error.msg.splitlines()[0]}\n  {line}\n{_QUOTING}") from error
    except tokenize.TokenError as error:
        raise TfrlError(f"{where}: a bracket or a quote is never closed.") from error
    except (ValueError, KeyError, ImportError) as error:
        raise TfrlError(f"{where}: {str(error).splitlines()[0]}") from error
