import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pillow_heif
import pytest
from PIL import Image

from marginlearn import Model
from marginlearn.data import read_table
from marginlearn.data.columns.images import open_image, read_pictures, to_rgb
from marginlearn.data.encoders.pixels import Pixels

from samples import draw_shapes

GREY = np.add.outer(np.arange(48) * 4, np.arange(64)).astype(np.uint8)


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return io.BytesIO(file.getvalue())


def turned(orientation, undo):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(Image.fromarray(GREY).transpose(undo), "JPEG", exif=exif, quality=98)


def heic(image):
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), quality=-1, chroma=444)
    return io.BytesIO(file.getvalue())


def ink_on_nothing():
    return Image.merge("LA", [Image.new("L", (64, 48)), Image.fromarray(255 - GREY)])


WAYS = {
    "grey": lambda: saved(Image.fromarray(GREY)),
    "palette": lambda: saved(Image.fromarray(GREY).convert("P"), "GIF"),
    "CMYK": lambda: saved(Image.fromarray(GREY).convert("CMYK"), "JPEG", quality=98),
    "16 bits": lambda: saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
    "floats": lambda: saved(Image.fromarray(GREY.astype(np.float32) / 255), "TIFF"),
    "grey with alpha": lambda: saved(ink_on_nothing()),
    "colour with alpha": lambda: saved(ink_on_nothing().convert("RGBA"), "WEBP", lossless=True),
    "HEIC": lambda: heic(Image.fromarray(GREY).convert("RGB")),
    "on its side": lambda: turned(6, Image.Transpose.ROTATE_90),
    "upside down": lambda: turned(3, Image.Transpose.ROTATE_180),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_an_image_gives_the_same_pixels(way):
    pixels = np.asarray(to_rgb(open_image(WAYS[way](), 256)), float)
    np.testing.assert_allclose(pixels, np.dstack([GREY] * 3), atol=2)


def test_size_does_not_matter_and_colour_does(tmp_path):
    for name, size, colour in [
        ("a", (9, 9), "red"),
        ("b", (900, 300), "red"),
        ("c", (9, 9), "#008200"),
    ]:
        Image.new("RGB", size, colour).save(tmp_path / f"{name}.png")
    a, b, c = Pixels().transform(read_pictures(read_table(tmp_path, {}), "image"))
    np.testing.assert_allclose(a[:1024], c[:1024], atol=1e-3)  # equally bright
    assert np.linalg.norm(a - b) == 0
    assert np.linalg.norm(a - c) > 0.5


def test_a_folder_lists_its_images_in_order_with_their_subfolders_as_classes(tmp_path):
    for name in [
        "b/10.PNG",
        "b/9.jpg",
        "a/x/1.png",
        "b/.hidden.png",
        "__MACOSX/1.png",
        "b/Thumbs.db",
        "b/n.txt",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match="1 file with no image's suffix.*'b/n.txt'"):
        frame = read_table(tmp_path, {}).frame
    assert frame.to_numpy().tolist() == [["a/x/1.png", "a/x"], ["b/9.jpg", "b"], ["b/10.PNG", "b"]]


def test_a_folder_a_path_column_a_list_and_one_file_give_the_same_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Model("none", "pixels").fit(draw_shapes("train"))
    expected = model.predict(folder := draw_shapes("data/new", 2, seed=1))
    assert expected["id"].tolist()[:3] == ["bar/1-0.png", "bar/1-1.png", "disc/1-0.png"]
    assert expected["prediction"].tolist() == [id.split("/")[0] for id in expected["id"]]
    pd.DataFrame({"file": "new\\" + expected["id"]}).to_csv("data/beside.csv", index=False)
    pd.DataFrame({"file": "data/new/" + expected["id"]}).to_csv("data/from_here.csv", index=False)
    for data in ["data/beside.csv", "data/from_here.csv", [folder / id for id in expected["id"]]]:
        pd.testing.assert_frame_equal(model.predict(data).iloc[:, 1:], expected.iloc[:, 1:])
    assert model.predict(Path("data/new/ring/1-0.png"))["prediction"].tolist() == ["ring"]
    assert model.search(query="train/disc/0-3.png", k=1)["id"].tolist() == ["disc/0-3.png"]


def test_a_flat_folder_is_added_as_one_class(tmp_path):
    model = Model("none", "pixels").fit(draw_shapes(tmp_path / "train"))
    flat = draw_shapes(tmp_path / "new", 2, ["frame"]) / "frame"
    with pytest.raises(ValueError, match="with label="):
        model.add(flat)
    found = model.add(flat, "box").search(flat, k=1)
    assert found[["id", "label"]].to_numpy().tolist() == [
        ["box/0-0.png", "box"],
        ["box/0-1.png", "box"],
    ]
    pairs = pd.DataFrame({"a": ["box/0-0.png"], "b": ["box/0-0.png"]})
    assert model.verify(pairs)["distance"].tolist() == [0]


def test_one_image_of_each_class_is_enough(tmp_path):
    for number in range(25):
        (tmp_path / f"p{number}").mkdir()
        Image.new("L", (8, 8), 10 * number).save(tmp_path / f"p{number}" / "a.png")
    predictions = Model(encoder="pixels").fit(tmp_path).predict(tmp_path)["prediction"]
    assert predictions.tolist() == [f"p{number}" for number in range(25)]


def pixels_of(folder, model=None):
    pictures = read_pictures(read_table(folder, {}), "image")
    return (model or Pixels().fit(pictures)).transform(pictures)[:, :1024] * 32


@pytest.mark.parametrize(
    ("dtype", "brightest", "white"),
    [
        ("u2", 120, 255),
        ("u2", 1023, 1023),
        ("u2", 3000, 4095),
        ("u2", 65535, 65535),
        ("i4", 900_000, 2**20 - 1),
        ("f4", 1.01, 1),
        ("f4", 255, 255),
        ("f4", 0.001, 2**-10),
    ],
)
def test_high_depth_images_keep_every_level_and_their_brightness(tmp_path, dtype, brightest, white):
    ramp = np.linspace(0, brightest, 1024).reshape(32, 32)
    images = np.array([ramp, ramp / 10], dtype)
    for name, image in zip("ab", images, strict=True):
        Image.fromarray(image).save(tmp_path / f"{name}.tif")
    np.testing.assert_allclose(pixels_of(tmp_path), images.reshape(2, -1) / white, atol=1e-6)


def test_a_hot_pixel_does_not_set_white_and_a_far_brighter_image_is_warned_of(tmp_path):
    values = np.full((32, 32), 1023, np.uint16)
    values[0, 0] = 65535
    Image.fromarray(values).save(tmp_path / "a.png")
    assert pixels_of(tmp_path)[0].tolist() == [2] + [1] * 1023
    with pytest.warns(UserWarning, match="far above 255"):
        pixels_of(tmp_path, Pixels(whites={"integer": 255}))


def test_heic_without_its_library_is_not_called_damaged(tmp_path, monkeypatch):
    (tmp_path / "a.HEIC").write_bytes(WAYS["HEIC"]().read())
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ValueError, match=r"a.HEIC is in the HEIC format; run pip install pillow-h"):
        pixels_of(tmp_path)


def test_one_refusal_names_the_bad_files_of_every_kind_and_counts_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (damaged := [f"{number}.png" for number in range(12)]):
        Path(name).write_bytes(b"x")
    with pytest.raises(ValueError, match=r"^12 images are damaged .*0.png, .*9.png and 2 more;"):
        pixels_of(tmp_path)
    table = read_table(pd.DataFrame({"file": [*damaged[:2], "0.png", "gone.png"]}), {})
    expected = r"2 images are damaged .*: 0.png \(in row 0.*, 1.png; .* gone.png, in row 3.* not ex"
    with pytest.raises(ValueError, match=expected):
        read_pictures(table, "file")
