"""The shape of the package. `lint-imports` checks its layers."""

import tomllib
from graphlib import TopologicalSorter

import grimp

from tests.support.manual import ROOT


def test_no_module_is_in_an_import_cycle():
    graph = grimp.build_graph("tickonce", cache_dir=None)  # with imports in functions and under TYPE_CHECKING
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_the_root_and_the_layers_stay_few():
    [layers, _] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    assert len(list(ROOT.glob("src/tickonce/*.py"))) <= 12
    assert len(layers["layers"]) <= 10
