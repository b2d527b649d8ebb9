"""The modules form no circle, even through imports inside functions, and help loads no heavy library."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp

from streamminer.cli.main import COMMANDS


def test_no_module_imports_itself_in_a_circle():
    packages = ("streamminer", "simulator_adapters", "replay_tools")
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from streamminer.cli.main import main\n"
        f"for name in {list(COMMANDS)}: main([name, '--help'])\n"
        "assert not {'numpy', 'numba', 'polars', 'textual', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
