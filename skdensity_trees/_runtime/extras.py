"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    """Import a module, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{needed_by} needs the {extra} extra: pip install 'skdensity-trees[{extra}]'"
        ) from error
