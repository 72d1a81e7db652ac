"""What import-linter's layers do not hold."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import grimp

from tests.support import ROOT


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("rllib_aprl", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name
        for path in (ROOT / "rllib_aprl").rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
