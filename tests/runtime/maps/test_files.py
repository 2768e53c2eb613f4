"""Maps' files, as GDAL and geopandas write them. Each must put a known place where it belongs."""

import math
import zipfile
from enum import IntEnum

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio.transform import Affine

from tickfence import Archetype, ConfigError, Context, Geometry, Grid, Link, Raster, Vec2, World, system, u8

X, Y, UTM = 500_000, 6_000_000, "EPSG:32633"
GRID = Grid((X, Y), (X + 1000, Y + 1000), origin=(X, Y))
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class District(Archetype):
    geometry: Geometry
    name: str
    people: int


class Home(Archetype):
    pos: Vec2
    district: str


class Cover(IntEnum):
    WATER = 1
    WOOD = 2


class Land(Raster):
    height: float = -1
    cover: Cover
    wall: u8


@system
def locate(me: Home, ctx: Context):
    for district in ctx.containing(District, me.pos):
        me.district = district.name


def layer(crs=UTM):
    lake = shapely.Point(X + 200, Y + 200).buffer(50)
    shapes = [shapely.box(X, Y, X + 400, Y + 1000).difference(lake), shapely.box(X + 400, Y, X + 1000, Y + 300)]
    return gpd.GeoDataFrame({"name": ["Wëst", "2020-01-01"], "people": [10, 20]}, geometry=shapes, crs=UTM).to_crs(crs)


def saved(frame, folder, form):
    path = folder / f"layer.{form}"
    if form == "zip":
        saved(frame, folder, "shp")
        with zipfile.ZipFile(path, "w") as archive:
            for end in ("shp", "shx", "dbf", "prj", "cpg"):
                archive.write(path.with_suffix(f".{end}"), f"layer.{end}")
    elif form != "frame":
        frame.to_parquet(path) if form == "parquet" else frame.to_file(path)
    return frame.rename_geometry("outline") if form == "frame" else path


@pytest.mark.parametrize("form", ["geojson", "gpkg", "shp", "zip", "fgb", "parquet", "frame"])
def test_a_layer_of_polygons_and_one_of_points_each_load_in_one_call(new_world, tmp_path, form):
    world, places = new_world(GRID), np.add([(100, 900), (200, 200), (700.125, 100)], (X, Y))
    world.spawn_from(District, saved(layer(), tmp_path, form))
    world.spawn_from(
        Home, saved(gpd.GeoDataFrame({"district": ["?"] * 3}, geometry=shapely.points(places), crs=UTM), tmp_path, form)
    )
    world.run_once(locate)
    homes, districts = world.read(Home), world.read(District)
    assert dict(zip(map(tuple, homes["pos"]), homes["district"], strict=True)) == dict(
        zip(map(tuple, places), ["Wëst", "?", "2020-01-01"], strict=True)
    )
    assert shapely.equals(districts["geometry"][districts["people"].argsort()], layer().geometry).all()


def test_a_table_is_geoparquet_and_a_csv_may_hold_wkt(new_world, tmp_path):
    world, frame = new_world(GRID), layer()
    frame.loc[1, "geometry"] = frame.geometry[1].segmentize(0.05)  # a cell of over a megabyte
    frame.to_wkt(rounding_precision=-1).to_csv(tmp_path / "districts.csv", index=False)
    world.spawn_from(District, tmp_path / "districts.csv")
    world.spawn_from(District, frame)
    pq.write_table(world.table(District), tmp_path / "out.parquet")
    back = gpd.read_parquet(tmp_path / "out.parquet")
    assert back.crs == UTM
    assert [*back.geometry] == [*frame.geometry] * 2


def test_of_several_layers_the_one_with_the_archetypes_name_is_taken(new_world, tmp_path):
    layer().iloc[:1].to_file(path := tmp_path / "town.gpkg", layer="parks")
    layer().to_file(path, layer="districts")
    assert len(new_world(GRID).spawn_from(District, path)) == 2
    with pytest.raises(ConfigError, match="has the layers 'parks', 'districts', and none named Home"):
        new_world(GRID).spawn_from(Home, path)


def tiff(path, pixels, transform, crs=UTM, **more):
    pixels = np.atleast_3d(pixels.T).T
    options = {"count": len(pixels), "height": pixels.shape[1], "width": pixels.shape[2], "dtype": pixels.dtype}
    with rasterio.open(
        path, "w", "GTiff", transform=transform, crs=crs, nodata=more.pop("nodata", None), **options
    ) as file:
        file.write(pixels)
        for name, value in more.items():
            setattr(file, name, value)
    return path


NORTH_UP = Affine(10, 0, X, 0, -10, Y + 1000)


@pytest.mark.parametrize(
    "transform",
    [
        NORTH_UP,
        Affine(10, 0, X, 0, 10, Y),
        Affine(0, 10, X, 10, 0, Y),
        Affine(25, 0, X - 700, 0, -12.5, Y + 1100),
        Affine(8, -6, X + 500, 6, 8, Y - 300),
    ],
    ids=["north up", "south up", "transposed", "other pixels", "rotated"],
)
def test_each_cell_takes_the_pixel_that_the_file_puts_there(new_world, tmp_path, transform):
    world, pixels = new_world(GRID), np.arange(10_000, dtype=np.int16).reshape(100, 100)
    world.fill(
        Land,
        height=str(path := tiff(tmp_path / "dem.tif", pixels, transform, nodata=5050, scales=[0.5], offsets=[100])),
    )
    heights = world.read(Land)["height"]
    assert heights.shape == ((40, 80) if transform.a == 25 else (100, 100))
    centres = (np.indices(heights.shape).reshape(2, -1).T + 0.5) * 1000 / heights.shape + (X, Y)
    with rasterio.open(path) as file:
        sampled = np.concatenate([*file.sample(centres)])
    assert (heights.ravel() == np.where(sampled == 5050, -1, sampled / 2 + 100)).all()
    assert 0 < np.count_nonzero(heights == -1) < heights.size / 2


def test_an_ascii_grid_keeps_its_digits_and_may_fill_a_finer_raster(new_world, write_file):
    text = f"ncols 2\nnrows 2\nxllcorner {X}\nyllcorner {Y}\ncellsize 500\nNODATA_value -9999\n0.1 2\n-9999 1\n"
    world = new_world(GRID)
    world.fill(Land, shape=(4, 2), height=write_file("dem.asc", text), cover="WOOD")
    assert world.read(Land)["height"].tolist() == [[-1, 0.1], [-1, 0.1], [1, 2], [1, 2]]
    world.fill(Land, cover=write_file("cover.asc", text.replace("0.1", "2")))
    assert world.read(Land)["cover"].tolist() == [[1, 2], [1, 2], [1, 2], [1, 2]]
    with pytest.raises(ConfigError, match=r"Land.wall at \[0, 1\] is 0.1"):
        world.fill(Land, wall=write_file("dem.asc", text))


def test_a_picture_with_no_place_covers_the_grid(new_world, tmp_path):
    Image.fromarray(np.uint8([[0, 255, 0], [7, 0, 0]])).convert("RGB").save(tmp_path / "plan.png")
    world = new_world(GRID)
    world.fill(Land, wall=tmp_path / "plan.png")
    assert world.read(Land)["wall"].tolist() == [[7, 0], [0, 255], [0, 0]]


def test_another_coordinate_system_is_refused_naming_both_also_after_a_restore(new_world, tmp_path):
    world = new_world(GRID)
    world.spawn_from(District, saved(layer(), tmp_path, "shp"))
    world.fill(Land, height=tiff(tmp_path / "same.tif", np.ones((2, 2)), NORTH_UP))
    world.save(tmp_path / "town.ckpt")
    with World.restore(tmp_path / "town.ckpt", workers=0) as restored:
        for each in (world, restored):
            with pytest.raises(ConfigError, match=r"WGS 84 \(EPSG:4326\).*layer.shp.*UTM zone 33N \(EPSG:32633\)"):
                each.spawn_from(District, saved(layer("EPSG:4326"), tmp_path, "geojson"))
            with pytest.raises(ConfigError, match=r"EPSG:25833.*EPSG:32633"):
                each.fill(Land, height=tiff(tmp_path / "other.tif", np.zeros((2, 2)), NORTH_UP, "EPSG:25833"))
        assert restored.digest() == world.digest()


def test_the_spellings_of_wgs_84_are_one_system(new_world, tmp_path):
    world = new_world(Grid((14, 54), (16, 55)))
    for form, crs in (("geojson", "EPSG:4326"), ("parquet", "OGC:CRS84"), ("shp", "EPSG:4326")):
        world.spawn_from(District, saved(layer(crs), tmp_path, form))
    assert world.count(District) == 6


def test_a_layer_outside_the_grid_is_refused_with_both_extents_and_leaves_no_system_behind(new_world, tmp_path):
    world = new_world(GRID)
    with pytest.raises(
        ConfigError, match=r"spans \(15, 54.1.*outside the grid, \(500000, 6000000\) to \(501000, 6001000\)"
    ):
        world.spawn_from(District, layer("EPSG:4326"))
    with pytest.raises(ConfigError, match=r"spans \(0, 0\) to \(20, 20\), which is wholly outside"):
        world.fill(Land, height=tiff(tmp_path / "far.tif", np.ones((2, 2)), Affine(10, 0, 0, 0, -10, 20), "EPSG:3857"))
    assert len(world.spawn_from(District, layer())) == 2


def test_bad_files_are_refused_with_the_cause(new_world, tmp_path, write_file):
    world, frame = new_world(GRID), layer()
    frame.loc[1, "geometry"] = shapely.Polygon([(X, Y), (X + 2, Y + 2), (X + 2, Y), (X, Y + 2)])
    saved(layer(), tmp_path, "shp").with_suffix(".dbf").unlink()
    both = gpd.GeoDataFrame({"x": [15.0], "y": [54.0]}, geometry=[shapely.Point(X, Y)])
    for kind, source, words in (
        (
            District,
            saved(frame, tmp_path, "gpkg"),
            r"row 1 .*column 'geometry' is not a valid geometry: Self-intersection",
        ),
        (District, tmp_path / "layer.shp", "has no layer.dbf"),
        (District, write_file("cut.geojson", layer().to_json()[:300]), "Cannot read .*cut.geojson"),
        (
            District,
            write_file("slip.json", '"feature"'.join(layer().to_json().rsplit('"Feature"', 1))),
            "Only 1 of the 2",
        ),
        (District, write_file("plain.csv", "name,people\na,1\n"), "no column 'geometry'"),
        (Home, layer(), "is a Polygon, and a position is one point"),
        (Home, both, "but its other columns say"),
    ):
        with pytest.raises(ConfigError, match=words):
            world.spawn_from(kind, source)
    for path, words in (
        (tmp_path / "none.tif", "There is no file"),
        (write_file("words.tif", "no raster"), "Cannot read .*words.tif"),
        (tiff(tmp_path / "bands.tif", np.arange(8.0).reshape(2, 2, 2), NORTH_UP), "has 2 bands, and 'height' takes 1"),
    ):
        with pytest.raises(ConfigError, match=words):
            world.fill(Land, height=path)
    assert world.digest() == new_world(GRID).digest()


class Junction(Archetype):
    pos: Vec2
    osmid: int


class Street(Link[Junction, Junction]):
    length: float
    name: str


def test_a_street_network_goes_in_from_tables_as_osmnx_gives_them(new_world):
    places = np.add([(0, 0), (30, 40), (30, 90)], (X, Y))
    nodes = gpd.GeoDataFrame(
        {"osmid": [2**33, 7, 5], "x": places[:, 0], "y": places[:, 1]}, geometry=shapely.points(places), crs=UTM
    )
    columns = {"u": [2**33, 7], "v": [7, 5], "key": 0, "length": 50.0, "name": [["A", "B"], "C"]}
    edges = gpd.GeoDataFrame(columns, geometry=shapely.linestrings([places[:2], places[1:]]), crs=UTM)
    world = new_world(GRID)
    ids = world.spawn_from(Junction, nodes.set_index("osmid"))
    streets = edges.set_index(["u", "v", "key"])[["length", "name"]]
    world.spawn_from(Street, streets, columns={"u": "source", "v": "target", "key": None}, key="osmid")
    assert world.read(Street)["target"].tolist() == ids[1:].tolist()
    assert world.read(Street)["name"].tolist() == ["['A', 'B']", "C"]


def test_a_plain_geojson_an_old_shapefile_and_long_codes_keep_their_text(new_world, tmp_path, write_file):
    world, frame = new_world(Grid((14, 54), (16, 55))), layer("EPSG:4326")
    world.spawn_from(District, write_file("plain.json", frame.to_json(drop_id=True)))
    frame.to_file(tmp_path / "old.shp", encoding="cp1252")
    (tmp_path / "old.cpg").unlink()
    world.spawn_from(District, tmp_path / "old.shp")
    world.spawn_from(District, frame.assign(name=[360610001001.0, math.nan]))
    world.spawn_from(District, frame.geometry)
    assert world.read(District)["name"].tolist() == [*["Wëst", "2020-01-01"] * 2, "360610001001", "", "", ""]
