"""The recipes in the pages on links, maps, data and sweeps keep the data whole, or refuse it."""

import re

import networkx as nx
import numpy as np
import pandas
import pytest
from scipy import io, sparse

from tests.conftest import ROOT
from tests.runtime.maps.test_files import NORTH_UP, District, layer, tiff
from tickfence import Archetype, Grid, Link, Vec2, World, f32


class Person(Archetype):
    code: int


class Knows(Link[Person, Person], directed=False):
    weight: f32 = 1.0


def run_recipe(page, marker, **names):
    """Run the one block of a page that holds `marker`, and return its variables."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (block,) = (block for block in blocks if marker in block)
    exec(block, names := {"Person": Person, "Knows": Knows, "np": np, "nx": nx, "sparse": sparse, **names})
    return names


def there_and_back(world, graph):
    run_recipe("links.md", "to_pandas_edgelist", world=world, graph=graph)
    return run_recipe("links.md", "graph = nx.", world=world)["graph"]


@pytest.mark.parametrize("edges", [[(40, 0, 0.5), (7, 40, 2.0), (7, 7, 3.0)], []], ids=["some links", "none"])
def test_a_graph_comes_back_the_same_with_its_isolated_nodes(new_world, edges):
    graph = nx.empty_graph([40, 99, 0, 7, 2])
    graph.add_weighted_edges_from(edges)
    assert nx.utils.graphs_equal(there_and_back(new_world(), graph), graph)


def test_an_edge_with_no_weight_gets_the_default(new_world):
    graph = nx.Graph([(1, 2, {"weight": 4.0}), (2, 3)])
    assert list(there_and_back(new_world(), graph).edges(data="weight")) == [(1, 2, 4), (2, 3, 1)]


def test_parallel_links_are_not_merged_in_silence(new_world):
    with pytest.raises(AssertionError, match="merged"):
        there_and_back(new_world(), nx.MultiGraph([(1, 2), (2, 1)]))


def test_a_symmetric_matrix_from_a_matrix_market_file_comes_back_the_same(new_world, write_file):
    file = write_file("roads.mtx", "%%MatrixMarket matrix coordinate real symmetric\n4 4 3\n2 1 0.5\n3 3 2\n3 1 8\n")
    world = new_world()
    run_recipe("links.md", "edges.row", world=world, matrix=io.mmread(file))
    assert (world.count(Person), world.count(Knows)) == (4, 3)
    matrix = run_recipe("links.md", "csr_array", world=world)["matrix"]
    assert matrix.toarray().tolist() == [[0, 0.5, 8, 0], [0.5, 0, 0, 0], [8, 0, 2, 0], [0, 0, 0, 0]]


def test_a_matrix_that_is_not_symmetric_does_not_lose_its_lower_triangle(new_world):
    with pytest.raises(AssertionError, match="not symmetric"):
        run_recipe("links.md", "edges.row", world=new_world(), matrix=sparse.csr_array([[0, 0], [1, 0]]))


MAPS = {"World": World, "Grid": Grid, "Archetype": Archetype, "Link": Link, "Vec2": Vec2}


def test_a_layer_and_a_geotiff_come_to_lie_on_each_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer().to_file("districts.gpkg")
    tiff("dem.tif", np.arange(5000.0).reshape(50, 100), NORTH_UP)
    with run_recipe("maps.md", "dem.tif", District=District, **MAPS)["world"] as world:
        heights = world.read("Terrain")["height"]
        assert world.count(District) == 2
    assert heights[3, -2] == 103 and np.isnan(heights[:, :50]).all()


def test_a_graph_of_osmnx_becomes_crossings_and_streets():
    graph = nx.MultiDiGraph(crs="EPSG:4326")
    graph.add_nodes_from((2**33 + n, {"x": 4.35 + n / 1000, "y": 52 + n % 2 / 1000}) for n in range(3))
    graph.add_edge(2**33 + 2, 2**33 + 1, length=130.0, name="Oude Delft")
    graph.add_edge(2**33 + 1, 2**33, length=131.0, name=["Markt", "Burgwal"])
    with run_recipe("maps.md", "osmnx", graph=graph, **MAPS)["world"] as world:
        streets = world.read("Street")
        sources, targets = (world.read("Crossing", streets[end]) for end in ("source", "target"))
    assert (sources["osmid"] - targets["osmid"]).tolist() == [1, 1] and "Oude Delft" in streets["name"]
    assert np.linalg.norm(sources["pos"] - targets["pos"], axis=1) == pytest.approx(streets["length"], abs=1)


def test_a_table_becomes_a_frame_with_a_column_for_each_field(new_world):
    world = new_world()
    world.spawn(Person, code=[5, 3])
    frame = run_recipe("data.md", "world.table", world=world, Deer=Person)["frame"]
    assert frame.to_dict("list") == {"id": [1, 2], "code": [5, 3]}


def test_pandas_reads_the_late_ticks_of_a_recording(run_python, write_file, tmp_path, monkeypatch):
    model = """
        from tickfence import Archetype, World
        class Sheep(Archetype):
            age: int
        def setup(world: World) -> None:
            world.spawn(Sheep, 2)
    """
    flags = "--ticks", 150, "--workers", 0, "--record", "out", "--every", 50
    assert run_python("-m", "tickfence", "run", write_file("model.py", model), *flags).returncode == 0
    monkeypatch.chdir(tmp_path)
    sheep = run_recipe("data.md", "read_parquet", pandas=pandas)["sheep"]
    assert sheep[["tick", "id"]].to_numpy().tolist() == [[100, 1], [100, 2], [150, 1], [150, 2]]


@pytest.mark.long
def test_the_sweeps_of_the_starter_model_run_every_point(run_python, tmp_path, monkeypatch):
    run_python("-m", "tickfence", "new", "model.py")
    monkeypatch.chdir(tmp_path)
    names = run_recipe("sweeps.md", "LatinHypercube")
    assert names["table"]["error"].to_pylist() == [None] * 8 and names["curves"]["error"].isna().all()
    assert names["curves"][["chance", "speed"]].drop_duplicates().to_numpy().tolist() == names["points"].values.tolist()
