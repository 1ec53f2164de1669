import datetime
import sys

import numpy as np
import pandas as pd
import pytest

import deeplearn as dl
from deeplearn.data import text_tables
from tests.reliability.workbooks import ods

CLEAN = "size,weight,class\n1.5,1200,apple\n-2,30,pêche\n"
X, LABELS = [[1.5, 1200], [-2, 30]], ["apple", "pêche"]


@pytest.fixture
def read(tmp_path):
    def written_and_read(text, label="class", saved_as="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
        return dl.read_table(tmp_path / "t.csv", label, **options)

    return written_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("ê", "e\u0302").replace("-", "\N{MINUS SIGN}").replace("class", "CLASS"),
        CLEAN.replace("1200", '"1,200"'),
        "\n\nMy fruit, weighed\nclass,3b\n\n" + CLEAN,
        '"Fruit, on\ntwo lines", "and\nagain"\n' + CLEAN.replace("1200", ' "1200"'),
        "sep=;\nsize;weight;class\n1,5;1.200;apple\n \n-2;30;pêche",
        ",size,weight,class\n7,1.5,1200,apple\n3,-2,30,pêche\n",
    ],
)
def test_tables_as_people_save_them_read_alike(read, text):
    x, labels = read(text)
    assert (x.tolist(), list(x.columns), labels.tolist()) == (X, ["size", "weight"], LABELS)


@pytest.mark.parametrize(("saved_as", "encoding"), [("utf-8-sig", None), ("utf-16", None), ("cp1252", "cp1252")])
def test_encodings(read, saved_as, encoding):
    assert read(CLEAN, saved_as=saved_as, encoding=encoding)[1].tolist() == LABELS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30", ""), "missing in row 3, column 'weight'"),
        ("Title\n\n" + CLEAN.replace("1.5", "n/a"), "missing in row 4, column 'size'"),
        (CLEAN.replace("30", "30 g"), "'30 g' in row 3, column 'weight'"),
        (CLEAN.replace("30", "3_0"), "'3_0' in row 3"),
        (CLEAN.replace("30", "inf"), "not a finite number"),
        (CLEAN.replace("30", '"3,5"'), "decimal mark"),
        (CLEAN.replace("1200", "1,200"), "Row 2 has 'apple' in column 4"),
        (CLEAN.replace("apple", ""), "label is missing in row 2"),
        (CLEAN.replace("apple", "NA"), "missing label"),
        (CLEAN + "1,2,apple\n3,4,Apple\n", "'Apple' in row 5, column 'class' looks like 'apple'"),
        (CLEAN + "-0.5,1230,Total\n", "summary row"),
        (CLEAN.replace("weight", "size"), "Two columns are called 'size'"),
        (CLEAN.replace("class", "clas"), "Did you mean 'clas'"),
        (CLEAN.replace("apple", '"apple'), "quote"),
        ("a;b;class\n0,5;2,500;x\n1;30;y\n", "'2,500' in row 2, column 'b'"),
        ("a\tclass\n1.200\tx\n30\ty\n", "Set decimal"),
        ("a;class\n1.200;x\n30;y\n", "Set decimal"),
        ("a\tclass\n1,200\tx\n30\ty\n", "Set decimal"),
        ("name,a,class\nAda,1,x\nBo,2,y\n", "Column 'name' holds no numbers"),
        ("a,class\n", "no rows"),
        ("class\nx\n", "no column of measurements"),
        ("", "empty"),
    ],
)
def test_what_is_doubtful_is_refused_with_its_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_doubtful(read):
    assert [read("a;class\n1.200;x\n", decimal=mark)[0].item() for mark in ".,"] == [1.2, 1200]
    assert read("a,class\n1,NA\n2,a\n3,A\n", exact_labels=True)[1].tolist() == ["NA", "a", "A"]
    assert read("name,a,class\nAda,TRUE,x\n", ignore="Name")[0].tolist() == [[1]]
    assert read(CLEAN, None, columns=["weight", "size"]).tolist() == [[1200, 1.5], [30, -2]]
    assert read("1,2,x\n3,4,y\n", 2, header=False)[0].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match="header=False"):
        read("1,2\n3,4\n", None)
    with pytest.raises(ValueError, match="Line 3 is not UTF-8"):
        read(CLEAN, saved_as="cp1252")


NUMBERS = "31,60,7,1\n35,62,0,1\n41,65,1,3\n44,61,12,2\n"
FLOWERS = "5.1,3.5,1.4,setosa\n4.9,3.0,1.4,setosa\n7.0,3.2,4.7,versicolor\n6.3,3.3,6.0,virginica\n"
SPECTRA = "0.31,0.12,0.55,oak\n0.25,0.43,0.16,ash\n0.33,0.11,0.51,oak\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *((NUMBERS, {"label": label}) for label in ("3", 3, "1", 0, 7, 12, "class", None)),
        *((FLOWERS, {"label": label}) for label in ("3", "setosa", "versicolor", "virginica", "class", None)),
        (NUMBERS, {"label": None, "columns": ["0", "1"]}),
        ("Survey of 1970\n\n" + NUMBERS, {"label": 3}),
        (FLOWERS, {"label": None, "ignore": "setosa"}),
        (FLOWERS.replace(",", ";").replace(".", ","), {"label": "setosa"}),
        ("5.1,3.5,1.4,rare\n" + FLOWERS, {"label": "rare"}),
        ("0,1,2\n3,4,5\n6,7,8\n", {"label": 2}),
        ("s1,5.1,3.5,1.4\ns2,4.9,3.0,1.4\n", {"label": None, "ignore": "s1"}),
        *(("1,2,3,cat\n4,1,6,dog\n7,8,2,dog\n", {"label": None, "ignore": names}) for names in ([], "cat")),
        ("s1,1,2,3\ns2,5,1,4\ns3,7,7,2\n", {"label": None, "ignore": "s1"}),
        ("1,n.d.,3\n4,5,6\n7,8,9\n", {"label": None}),
        ("TRUE,FALSE,yes\nFALSE,FALSE,no\nTRUE,TRUE,yes\n", {"label": "yes"}),
    ],
)
def test_a_row_of_data_is_not_taken_for_the_names(read, text, options):
    with pytest.raises(ValueError, match=r"looks like data.*header=False.*--no-header.*header=True"):
        read(text, **options)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ("400,410,420,class", {"label": "class"}),
        ("Reflectance,2024\n400,410,420,class", {"label": "class"}),
        ("2021,2020,2019,tree", {"label": None, "ignore": "tree"}),
        ("420,400,410,tree", {"label": None, "columns": ["420", "400", "410"]}),
        ("400,410,420,430", {"label": 430}),
        ("0,1,2,3", {"label": 3}),
        ("height,7,2,tree", {"label": "tree"}),
        ("7,1,9,3", {"label": 3, "header": True}),
    ],
)
def test_numbers_can_be_names(read, names, options):
    result = read(f"{names}\n{SPECTRA}", **options)
    x = result if options["label"] is None else result[0]
    assert x.tolist() == [[0.31, 0.12, 0.55], [0.25, 0.43, 0.16], [0.33, 0.11, 0.51]]
    assert list(x.columns) == names.splitlines()[-1].split(",")[:3]


@pytest.mark.parametrize(("names", "largest"), [("2019,2020,2021", 50_000), ("400,410,420", 90)])
def test_years_and_distant_numbers_are_names_above_whole_numbers_too(read, names, largest):
    x, _ = read(f"{names},class\n7,{largest},3,oak\n12,5,40,ash\n")
    assert x.tolist() == [[7, largest, 3], [12, 5, 40]]


def test_without_a_header_a_wrong_column_gets_the_range_of_the_right_ones(read):
    with pytest.raises(ValueError, match=r"no column '-1'.*the last is 3"):
        read(NUMBERS, -1, header=False)


def test_separators_and_line_ends_in_quotes_belong_to_their_cell(read):
    x, labels = read('a,"b\nin cm",class\n1,2,"x, ""y""; z"\n3,4,5" disk\n5,6,"two\nlines"\n')
    assert x.tolist() == [[1, 2], [3, 4], [5, 6]] and labels.tolist() == ['x, "y"; z', '5" disk', "two lines"]


def test_a_name_that_only_the_data_holds_is_no_column(read):
    for text, options in [("a,b,c,d\n" + NUMBERS, {}), (NUMBERS, {"header": True})]:
        with pytest.raises(ValueError, match="no column '3'"):
            read(text, 3, **options)


@pytest.mark.parametrize("text", [NUMBERS, "\n" + NUMBERS, NUMBERS.replace("\n", ",\n")])
def test_without_a_header_every_row_is_read(read, text):
    x, labels = read(text, 3, header=False)
    assert x[:, 0].tolist() == [31, 35, 41, 44] and labels.tolist() == [1, 1, 3, 2] and x.shape == (4, 3)


def test_a_workbook_without_a_header_loses_no_row_and_has_no_sheet_picked_by_its_values(tmp_path):
    path, rows = tmp_path / "t.xlsx", [[31, 60, 7, 1], [41, 65, 1, 3], [44, 61, 12, 2]]
    pd.DataFrame(rows).to_excel(path, header=False, index=False)
    with pytest.raises(ValueError, match="looks like data"):
        dl.read_table(path, 3)
    assert dl.read_table(path, 3, header=False)[1].tolist() == [1, 3, 2]
    with pd.ExcelWriter(path, mode="a") as book:
        (pd.DataFrame(rows) + 100).to_excel(book, sheet_name="later", header=False, index=False)
    with pytest.raises(ValueError, match="all fit"):
        dl.read_table(path, 3, header=False)


def test_labels_are_numbers_only_if_nothing_is_lost(read):
    assert read("400,410,class\n1,2,10\n3,4,2.0\n")[1].tolist() == [10, 2]
    assert read("a,class\n1,007\n2,7\n")[1].tolist() == ["007", "7"]


def test_what_comes_after_the_first_rows_is_read_as_carefully(read):
    start = "a;b;class\n" + "1;2;x\n" * 150
    x, labels = read(start + "\n1,5;1.200;007\n")
    assert (x[-1].tolist(), labels[-1], x.rows[-1]) == ([1.5, 1200], "007", 153)
    for last, message in [("1.200;2;x", "Set decimal"), ("0,5;2,500;x", "'2,500' in row 152"), ("1;;x", "row 152")]:
        with pytest.raises(ValueError, match=message):
            read(start + last)
    with pytest.raises(ValueError, match="stray separator"):
        read(start + "1;2;3;x")


def test_spare_separators_far_down_are_passed_over(read):
    start = "a,b,class\n" + "1,2,x\n" * 150
    x, labels = read(start + "3,4,y,\n,,,,, \n5,6,z\n")
    assert (x[-2:].tolist(), labels[-2:].tolist(), x.rows[-1]) == ([[3, 4], [5, 6]], ["y", "z"], 154)
    with pytest.raises(ValueError, match="quote"):
        read(start + '3,4,y,\n5,6,"z\n')


def test_a_stray_separator_is_refused_where_pandas_starts_a_new_block(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,class\n" + "1,2,x\n" * 2**18 + "7,1,5,y\n1,2,x\n")
    with pytest.raises(ValueError, match="stray separator"):
        dl.read_table(tmp_path / "t.csv", "class")


def test_numbers_are_read_to_their_last_digit(read):
    x = np.random.default_rng(0).normal(size=(50, 2)) * [1, 1e-20]
    assert (read("a,b\n" + "".join(f"{a!r},{b:.45f}\n" for a, b in x.tolist()), None) == x).all()


def test_a_table_beyond_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(text_tables, "MAX_CELLS", 5)
    with pytest.raises(ValueError, match="up to 5 cells"):
        read(CLEAN)


def test_workbooks_are_searched_for_the_table(tmp_path):
    frame, path = pd.DataFrame(X, columns=["size", "weight"]).assign(**{"class": LABELS}), tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Weighed on Monday"]]).to_excel(book, sheet_name="notes", header=False, index=False)
        frame.to_excel(book, sheet_name="fruit", index=False, startrow=2, startcol=1)
    x, labels = dl.read_table(path, "class")
    assert (x.tolist(), labels.tolist(), x.rows.tolist()) == (X, LABELS, [4, 5])
    with pd.ExcelWriter(path, mode="a") as book:
        frame.assign(size=[1, datetime.date(2020, 1, 2)]).to_excel(book, sheet_name="dated", index=False)
    with pytest.raises(ValueError, match="'fruit', 'dated' all fit"):
        dl.read_table(path, "class")
    with pytest.raises(ValueError, match="row 3, column 'size'"):
        dl.read_table(path, "class", sheet="dated")
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        dl.read_table(path, "class")


def test_a_workbook_is_read_whatever_is_on_the_users_path(tmp_path, monkeypatch):
    (tmp_path / "t.ods").write_bytes(ods())
    for name in "resource", "pickle":
        (tmp_path / f"{name}.py").write_text("print('A script of my own')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path), tmp_path])
    assert dl.read_table("t.ods", "class")[0].tolist() == [[1.5], [2]]


def test_names_follow_the_columns(read):
    x, labels = read(CLEAN)
    assert x[[1, 0]].columns == x[labels == "apple"].columns == (2 * x[0]).columns == ["size", "weight"]
    assert x[:, ::-1].columns == ["weight", "size"]
    assert not any(getattr(other, "columns", ()) for other in (x.T, x[:, 0], x @ np.eye(2)))
    assert type(x.sum()) is np.float64
    p = dl.nnrbf(x, labels, 1)
    assert p.classify(read("WEIGHT,size\n1200,1.5\n30,-2\n", None)).tolist() == LABELS
