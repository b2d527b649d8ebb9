"""With this folder on PYTHONPATH, any gem5 publishes its run. Other Python programs go on as they would without it."""

import importlib
import sys
import types
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent


def _enter_gem5() -> None:
    """gem5's own modules can be imported only once it has installed its importer, which it does next."""
    importer = importlib.import_module("importer")
    install = importer.install

    def install_and_watch() -> None:
        install()
        package = sys.modules["streamminer_gem5"] = types.ModuleType("streamminer_gem5")
        package.__path__ = [str(_FOLDER.parent)]
        importlib.import_module("streamminer_gem5.inside").watch()

    importer.install = install_and_watch  # type: ignore[attr-defined]


sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _FOLDER]
if "_m5" in sys.builtin_module_names:
    _enter_gem5()
_own = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)  # the one that this file hides
except ModuleNotFoundError as error:
    sys.modules[__name__] = _own
    if error.name != __name__:
        raise
