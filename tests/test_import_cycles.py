"""The import cycles that import-linter's `acyclic_siblings` contract cannot see."""

import grimp

PACKAGES = ("vecsched", "vecsched_dask", "vecsched_ray", "vecsched_spark", "vecsched_torchrun")


def test_no_cycle_passes_through_the_init_file_of_a_package():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    cycles = [
        (package, *chain)
        for package in sorted(graph.modules)
        if graph.find_children(package)
        for imported in graph.find_modules_directly_imported_by(package) - {package}
        if (chain := graph.find_shortest_chain(imported, package))
    ]
    assert cycles == []
