"""import-linter rules out cycles among siblings. This covers those through an ``__init__``."""

import grimp


def test_no_file_imports_a_subpackage_that_imports_it():
    graph = grimp.build_graph("marginlearn", cache_dir=None)
    # The top-level package is left out: it holds the version, and loads its names on demand.
    packages = {name.rpartition(".")[0] for name in graph.modules} - {"", "marginlearn"}
    for imported in graph.find_modules_directly_imported_by("marginlearn"):
        graph.remove_import(importer="marginlearn", imported=imported)
    cycles = [
        (package, *chain)
        for package in sorted(packages)
        for imported in graph.find_modules_directly_imported_by(package)
        if (chain := graph.find_shortest_chain(imported, package))
    ]
    assert "marginlearn.deep" in packages
    assert cycles == []
