import numpy as np
import pytest
from PIL import Image, ImageOps

from deeplearn.detection import GroundTruth, annotate, read_boxes

HEADER = "image,label,x,y,width,height\n"


@pytest.fixture
def folder(tmp_path):
    for name, size in ("a.png", (60, 40)), ("b.jpg", (30, 50)), ("none.png", (20, 20)):
        Image.new("RGB", size).save(tmp_path / name)
    return tmp_path


def read(folder, text, **options):
    (folder / "boxes.csv").write_text(text, encoding="utf-8")
    return read_boxes(folder / "boxes.csv", **options)


def voc(folder, stem, objects, filename="stale.jpg", size=(0, 0)):
    corners = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    part = f"<part><name>head</name>{corners.format(1, 1, 2, 2)}</part>"
    things = "".join(f"<object>{part}<name>{name}</name>{corners.format(*box)}</object>" for name, box in objects)
    head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    (folder / f"{stem}.xml").write_text(f"<annotation>{head}{things}</annotation>")


def assert_the_usual(truth):
    assert [file.name for file in truth.images] == ["a.png", "b.jpg", "none.png"]
    assert [boxes.tolist() for boxes in truth.boxes] == [[[1, 2, 10.5, 20], [30, 0, 30, 40]], [[5, 5, 9, 9]], []]
    assert [labels.tolist() for labels in truth.labels] == [["cat", "dog"], ["cat"], []]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.png,cat,1,2,10.5,20\nb.jpg,cat,5,5,9,9\na.png,dog,30,0,30,40\nnone.png,,,,,\n",
        "\ufeffMy boxes\r\n\r\nImage;Class;X;Y;W;H\r\nA.PNG; cat;1;2;10,5;20\r\n"
        "a;dog;30;0;30;40\r\nb;cat;5;5;9;9\r\nnone\r\n",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nC:\\me\\a.png,60,40,cat,1,2,11.5,22\n"
        "C:\\me\\a.png,60,40,dog,30,0,60,40\n/home/me/b.jpg,30,50,cat,5,5,14,14\nnone.png,20,20,,,,,\n",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "cat,1,2,10.5,20,a.png,60,40\ndog,30,0,30.5,41,a.png,60,40\ncat,5,5,9,9,b.jpg,30,50\n,,,,,none.png,,\n",
    ],
)
def test_tables_in_the_usual_forms_read_alike(folder, text):
    assert_the_usual(read(folder, text))


def test_voc_counts_from_one_and_parts_are_not_objects(folder):
    voc(folder, "a", [("cat", (2, 3, 11.5, 22)), ("dog", (31, 1, 60, 40))], size=(60, 40))
    voc(folder, "label2", [("cat", (6, 6, 14, 14))], filename="b.jpg")
    voc(folder, "none", [], filename="a.png")
    assert_the_usual(read_boxes(folder))


def test_every_bad_box_is_reported_with_file_and_row(folder):
    with pytest.raises(ValueError) as error:
        read(folder, HEADER + "a.png,cat,1,2,0,20\n\na.png,cat,1,2,3,4\nb.jpg,cat,25,5,9,9\nc.png,cat,1,1,5,5\n")
    empty, outside, missing = str(error.value).splitlines()[1:]
    assert "boxes.csv, row 2: the box in a.png" in empty and "is empty" in empty
    assert "boxes.csv, row 5: the box in b.jpg" in outside and "30 wide and 50 high" in outside
    assert "row 6: there is no picture 'c.png'" in missing


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a.png,cat,0.5,0.5,0.2,0.1\n", "fractions of the image"),
        (HEADER + "a.png,cat,1,2,,4\n", "row 2, column 'width'"),
        (HEADER + "a.png,,1,2,3,4\n", "label is missing in row 2"),
        ("image,label,a,b,c,d\na.png,cat,1,2,3,4\n", "names the columns"),
        ("a.png,x,1,2,3,4\na.png,name,1,2,3,4\n", "needs a header"),
        ("file,width,height,class,xmin,ymin,xmax,ymax\na.png,120,80,cat,1,2,9,9\n", "labelled at 120x80"),
    ],
)
def test_a_doubtful_table_is_refused(folder, text, message):
    with pytest.raises(ValueError, match=message):
        read(folder, text)


def test_bad_voc_files_are_named(folder):
    voc(folder, "a", [("cat", (2, 3, 9, 9)), ("cat", (5, 5, 5, 5))])
    with pytest.raises(ValueError, match=r"a\.xml, object 2: .* is empty"):
        read_boxes(folder)
    (folder / "a.xml").write_text("<annotation><object>")
    with pytest.raises(ValueError, match=r"a\.xml is not well-formed"):
        read_boxes(folder)


def test_pictures_of_one_name_are_told_apart_by_their_folders_or_refused(folder):
    for name in "day", "night":
        (folder / name).mkdir()
        Image.new("L", (9, 9)).save(folder / name / "1.png")
    assert read(folder, HEADER + "night/1.png,cat,1,1,5,5\n").images == [folder / "night" / "1.png"]
    with pytest.raises(ValueError, match="could be any of"):
        read(folder, HEADER + "1.png,cat,1,1,5,5\n")


@pytest.mark.parametrize("name", ["turned.jpg", "turned.tif", "turned.png"])
def test_boxes_belong_to_the_upright_picture(folder, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (60, 20)).save(folder / name, exif=exif)
    image, boxes, _ = read(folder, HEADER + f"{name},cat,0,0,20,60\n")[0]
    assert image.shape == (60, 20, 3) and boxes.tolist() == [[0, 0, 20, 60]]


def test_split_takes_the_rows_of_that_split(folder):
    text = "image,split,label,x,y,width,height\na.png,train,1,1,2,3,4\nb.jpg,test,2,1,2,3,4\n"
    assert read(folder, text, split="test").count_each_label() == {2: 1}
    with pytest.raises(ValueError, match="Did you mean 'train'"):
        read(folder, text, split="trian")


def test_ground_truth_from_arrays_is_checked_and_can_be_split():
    images = [np.full((9, 9), k, np.uint8) for k in range(10)]
    first, rest = GroundTruth(images, [[[0, 0, 5, 5]]] * 10, [[k] for k in range(10)]).split(0.7, seed=0)
    assert len(first) == 7 and sorted([*first.classes, *rest.classes]) == list(range(10))
    assert all(image[0, 0] == labels[0] for image, _, labels in first)
    with pytest.raises(ValueError, match=r"boxes\[1\]\[0\] .* outside"):
        GroundTruth(images[:2], [[], [[5, 5, 9, 9]]], [[], ["cat"]])


def test_the_blood_cells_are_read_whole(shared):
    truth = read_boxes(shared / "data/blood_cells/boxes.csv")
    assert len(truth) == 364 and truth.count_each_label() == {"Platelets": 361, "RBC": 4153, "WBC": 372}


def photograph(folder, tag, size=(60, 40)):
    """A black PNG whose stored pixels are white in the box (4, 2, 10, 6)."""
    picture, exif = Image.new("L", size), Image.Exif()
    picture.paste(255, (4, 2, 14, 8))
    exif[0x0112] = tag
    picture.save(folder / "photo.png", exif=exif)
    return folder / "photo.png"


def assert_the_box_is_on_the_white(truth):
    image, boxes, _ = truth[0]
    left, top, right, bottom = Image.fromarray(image[:, :, 0]).getbbox()
    assert boxes.tolist() == [[left, top, right - left, bottom - top]]


@pytest.mark.parametrize("tag", range(2, 9))
def test_boxes_on_a_turned_photograph_need_their_orientation(folder, tag):
    file = photograph(folder, tag)
    left, top, right, bottom = ImageOps.exif_transpose(Image.open(file)).getbbox()
    drawn = {"stored": (4, 2, 10, 6), "upright": (left, top, right - left, bottom - top)}

    def from_table(x, y, w, h, **options):
        return read(folder, HEADER + f"photo.png,cat,{x},{y},{w},{h}\n", **options)

    def from_voc(x, y, w, h, **options):
        voc(folder, "photo", [("cat", (x + 1, y + 1, x + w, y + h))])
        return read_boxes(folder / "photo.xml", **options)

    def from_lists(*box, **options):
        return GroundTruth([file], [[box]], [["cat"]], **options)

    for reader in from_table, from_voc, from_lists:
        with pytest.raises(ValueError, match=r'photo\.png.*EXIF rotation.*orientation="upright".*"stored"'):
            reader(*drawn["stored"])
        for orientation, box in drawn.items():
            assert_the_box_is_on_the_white(reader(*box, orientation=orientation))


def test_the_labelled_size_shows_which_way_up_a_tool_had_the_photograph(folder):
    photograph(folder, 6)
    for size, (x, y, w, h) in {(60, 40): (4, 2, 10, 6), (40, 60): (32, 4, 6, 10)}.items():
        voc(folder, "photo", [("cat", (x + 1, y + 1, x + w, y + h))], size=size)
        assert_the_box_is_on_the_white(read_boxes(folder))
        row = f"photo.png,{size[0]},{size[1]},cat,{x},{y},{x + w},{y + h}\n"
        assert_the_box_is_on_the_white(read(folder, "file,width,height,class,xmin,ymin,xmax,ymax\n" + row))
    with pytest.raises(ValueError, match="was labelled at"):
        read_boxes(folder, orientation="stored")


@pytest.mark.parametrize(("tag", "size"), [(3, (60, 40)), (6, (40, 40))], ids=["upside down", "square"])
def test_a_size_that_turning_does_not_change_shows_nothing(folder, tag, size):
    photograph(folder, tag, size)
    voc(folder, "photo", [("cat", (5, 3, 14, 8))], size=size)
    with pytest.raises(ValueError, match="EXIF rotation"):
        read_boxes(folder)
    voc(folder, "photo", [], size=size)
    assert len(read_boxes(folder)) == 1


def test_a_pillow_image_with_an_exif_rotation_is_treated_as_its_file(folder):
    file, box = photograph(folder, 6), [4, 2, 10, 6]
    with Image.open(file) as picture:
        np.testing.assert_array_equal(annotate(picture, box), annotate(file, box))
        np.testing.assert_array_equal(annotate(ImageOps.exif_transpose(picture), box), annotate(file, box))
        with pytest.raises(ValueError, match="EXIF rotation"):
            GroundTruth([picture], [[box]], [["cat"]])
        assert_the_box_is_on_the_white(GroundTruth([picture], [[box]], [["cat"]], orientation="stored"))
