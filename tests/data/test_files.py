"""Files as people save them give the clean file's table, or a message that names the cause and the remedy."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optsel.data import limits
from optsel.data.dataset import prepare
from optsel.data.files import ReadOptions, read_input

HEADER = ["city", "age", "income", "joined", "member", "y"]
ROWS = [
    ["Zürich", 34, 1234.5, date(2024, 1, 15), True, 1],
    ["Köln", 51, 25300.25, date(2024, 2, 3), False, 0],
    ["None", 28, 987.75, date(2023, 12, 25), True, 1],
    ["Paris", 45, None, date(2024, 3, 4), False, 0],
    ["Köln", 39, -41.5, date(2024, 5, 21), True, 1],
]
CLEAN = "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in [HEADER, *ROWS])
SEMICOLONS = CLEAN.replace(",", ";")
EXPECTED = pd.DataFrame(ROWS, columns=HEADER).astype({"city": "category", "joined": "datetime64[us]"})


@pytest.fixture
def load(tmp_path):
    def load(content, target="y", groups=None, time=None, drop=(), **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_input(path, target=target, groups=groups, time=time, drop=drop, options=ReadOptions(**options))

    return load


def assert_clean(loaded):
    pd.testing.assert_frame_equal(loaded.X, EXPECTED.drop(columns="y"), check_exact=True)
    pd.testing.assert_series_equal(loaded.y, EXPECTED["y"])


def said(loaded):
    return " ".join(loaded.notes)


def values_of(column):
    return [None if pd.isna(value) else value for value in column]


def table_of(cells, sep=",", name="x"):
    text = io.StringIO()
    csv.writer(text, delimiter=sep).writerows([[name, "k", "y"], *([cell, "a", i % 2] for i, cell in enumerate(cells))])
    return text.getvalue()


def each_line(change, text=CLEAN):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(table):
    pyarrow.parquet.write_table(pa.table(table), content := io.BytesIO())
    return content.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234").replace("25300", "25.300"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\xa0234").replace("25300", "25 300"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "separate accents": CLEAN.replace("ö", "o\u0308", 1),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "question mark": CLEAN.replace(",,", ",?,"),
    "dash": CLEAN.replace(",,", ", - ,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": each_line(lambda _, line: '"' + line.replace(",", '", "') + '"'),
    "blank rows": "\n" + CLEAN.replace("None", "\n  \n,,,,,\nNone") + ",,,,,\n\n",
    "blank columns": each_line(lambda _, line: f",{line},,"),
    "rows end in a separator": each_line(lambda number, line: line + "," * bool(number)),
    "header ends in a separator": each_line(lambda number, line: line + "," * (not number)),
    "some rows end in a separator": each_line(lambda number, line: line + "," * (number == 2)),
    "title": "Members by y, 2024\n\n" + CLEAN,
    "export details": "# Exported: today\nTarget,y\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "group names": "Who,,Money,When,What,Outcome\n" + CLEAN,
    "units": CLEAN.replace("\n", "\n,years,EUR,,,0/1\n", 1),
    "repeated header": CLEAN.replace("None", ",".join(HEADER) + "\nNone"),
    "totals and footnote": CLEAN + "Total,197,27481,,,3\nSource: survey,,,,,\n",
    "text below": CLEAN + "\n(5 rows)\n",
    "comment": CLEAN.replace("None", "# second batch\nNone"),
    "pandas index": each_line(lambda number, line: f"{number * 3 or ''},{line}"),
    "index saved twice": each_line(lambda number, line: f"{number * 3 or ''},{number * 2 or 'Unnamed: 0'},{line}"),
    "named row number": each_line(lambda number, line: f"{line},{number or 'case'}"),
    "r row names": each_line(lambda number, line: f'"r{number}",{line}' if number else line),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": "x"}),
    "parquet": parquet(dict(zip(HEADER, zip(*ROWS)))),
    "parquet with an index": parquet(EXPECTED.set_axis([9, 4, 7, 1, 2])),
    "xlsx": workbook(data=[HEADER, *ROWS]),
    "xlsx of text": workbook(data=[line.split(",") for line in CLEAN.splitlines()]),
    "xlsx with a cover": workbook(about=[["Notes"]], data=[["Title"], [], *([None, *row] for row in [HEADER, *ROWS])]),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_form_gives_the_clean_table(load, form):
    assert_clean(load(SAME_TABLE[form]))


def test_the_extension_is_not_believed(tmp_path):
    (tmp_path / "plain.csv.gz").write_bytes(CLEAN.encode())
    (tmp_path / "packed.csv").write_bytes(SAME_TABLE["gzip"])
    for path in tmp_path.iterdir():
        assert_clean(read_input(path, target="y"))


def test_plain_file_needs_no_notes(load):
    assert load("a,b,y\n1.5,u,0\n2.5,v,1\n0,u,0\n").notes == []


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1,234", "12", "56,000"], [1234, 12, 56000]),
        (["12,34,567", "1'234", "１２"], [1234567, 1234, 12]),
        (["12.3%", "0", "100 %"], [0.123, 0, 1]),
        (["$1,200.50", "($3)", "-$4", "$-5"], [1200.5, -3, -4, -5]),
        (["3,5 €", "−2 €", "7 €"], [3.5, -2, 7]),
        (["70 kg", "81.5 kg", "64kg"], [70, 81.5, 64]),
        (["200-", "1e3", "inf"], [-200, 1000, np.inf]),
        (["1.5", "None", "unknown", "."], [1.5, None, None, None]),
        (["007", "7", "07"], ["007", "7", "07"]),
        (["12345678901234567891", "12345678901234567892"], ["12345678901234567891", "12345678901234567892"]),
        (["None", "Na", "-", "NA", "?"], ["None", "Na", "-", None, None]),
        (["1st", "2nd", "3rd", "1st"], ["1st", "2nd", "3rd", "1st"]),
        (["2D", "3D", "2D"], ["2D", "3D", "2D"]),
        (["1.2.10", "1.3.11", "1.2.10"], ["1.2.10", "1.3.11", "1.2.10"]),
        (['a, "b"', "two\nlines", "c"], ['a, "b"', "two lines", "c"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["13/01/2024", "2/3/24"], [datetime(2024, 1, 13), datetime(2024, 3, 2)]),
        (["1/13/2024 1:05 PM", "2/3/2024 12:00 AM"], [datetime(2024, 1, 13, 13, 5), datetime(2024, 2, 3)]),
        (["31 Jan 2024", "March 2, 2024", "-"], [datetime(2024, 1, 31), datetime(2024, 3, 2), None]),
        (["2024-01-01T01:00:00+01:00", "2024-01-01T02:00Z"], [datetime(2024, 1, 1), datetime(2024, 1, 1, 2)]),
        (["2024-01", "2023-12"], [datetime(2024, 1, 1), datetime(2023, 12, 1)]),
        (["18.00.00", "09.30.00"], [timedelta(hours=18), timedelta(hours=9.5)]),
        (["6:15 pm", "00:30:00"], [timedelta(hours=18.25), timedelta(hours=0.5)]),
    ],
)
def test_spellings(load, cells, expected):
    assert values_of(load(table_of(cells)).X["x"]) == expected


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (table_of(["1.5", "<0.5", "2"]), "'<0.5' on line 3.*--missing", {"missing": ["<0.5"]}, [1.5, None, 2]),
        (table_of(["4", "oops", "2"]), "'oops'.*--categorical", {"categorical": ["x"]}, ["4", "oops", "2"]),
        (table_of(["<1", "<1", "<1", "1.5", "2.5"]), "2 other cells", {"missing": "<1"}, [None] * 3 + [1.5, 2.5]),
        (table_of(["$1.5", "$2", "€3"]), "'€3'", {"missing": ["€3"]}, [1.5, 2, None]),
        (
            table_of(["1.234", "2.345", "1,5", "0.5"]),
            "'1,5' on line 4",
            {"missing": ["1,5"]},
            [1.234, 2.345, None, 0.5],
        ),
        (table_of(["1.234", "5.678"], ";"), "'1.234' on line 2.*--decimal", {"decimal": ","}, [1234, 5678]),
        (table_of(["1,234", "5,678"], "\t"), "'1,234'.*--decimal", {"decimal": ","}, [1.234, 5.678]),
        (table_of(["955", "1.360", "870"]), "'1.360' on line 3.*--decimal", {"decimal": "."}, [955, 1.36, 870]),
        (table_of(["955", "1.360", "870"]), "thousands", {"decimal": ","}, [955, 1360, 870]),
        (table_of(["01/02/2024"] * 2), "--date-order", {"date_order": "mdy"}, [datetime(2024, 1, 2)] * 2),
        (
            table_of(["2024-01-02", "soon", "2024-01-02"]),
            "dates but also 'soon'",
            {"missing": ["soon"]},
            [datetime(2024, 1, 2), None, datetime(2024, 1, 2)],
        ),
        ("x:y\n5:0\n3:1\n", "--sep", {"sep": ":"}, [5, 3]),
        (workbook(a=[["x", "y"], [5, 0]], b=[["x", "y"], [6, 1]]), "--sheet among 'a', 'b'", {"sheet": "b"}, [6]),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_the_option_in_the_message_settles_it(load, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        load(content)
    assert values_of(load(content, **options).X["x"]) == expected


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", {}, "empty"),
        (" \n\n", {}, "empty"),
        ("a,b,y\n", {}, "no rows"),
        ("a,y\n1,\n2,NA\n", {}, "'y', which has no values"),
        ("id,y\n1,0\n2,1\n", {}, "No columns are left.*row numbers"),
        (CLEAN, {"target": "incme"}, "--target.*Did you mean 'income'"),
        (CLEAN, {"groups": "City"}, "--groups.*Did you mean 'city'"),
        (CLEAN, {"drop": ["agee"]}, "--drop.*Did you mean 'age'"),
        (CLEAN, {"drop": ["y"]}, "--drop names the target"),
        (CLEAN, {"time": "y"}, "--time and --target"),
        (CLEAN, {"header_row": 50}, "--header-row is 50"),
        (CLEAN, {"sheet": "a"}, "not a workbook"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"sep": ";;"}, "--sep"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        ("a,y,y\n1,0,0\n5,1,1\n", {}, "several columns"),
        ("5.1,3.5,0\n4.9,3.0,1\n", {}, "--header-row 0"),
        ("5.1,3.5,a\n4.9,3.0,b\n", {}, "--header-row"),
        (CLEAN.replace("Paris", "Paris, France"), {}, "Line 5 has 7 fields"),
        (CLEAN[:-12], {}, "Line 6 has 4 fields"),
        (CLEAN.replace("Paris", '"Paris'), {}, "quote opens on line 5"),
        ('x,y\n1,a\n5,"b\n3,a\n', {}, "quote opens on line 3"),
        ("a,b,y\n1.5,2.5,0\nlow,high,1\n3.5,4.5,0\n", {}, "Column 'a'.*include 'b'"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "cut short"),
        (workbook(data=[HEADER])[:-30], {}, "cut short"),
        (workbook(data=[HEADER, *ROWS]), {"sheet": "dta"}, "Did you mean 'data'"),
        (parquet(EXPECTED)[:-30], {}, "Parquet"),
        (parquet({"x": [[1], [2]], "y": [0, 1]}), {}, "--drop 'x'"),
        (zipped(a=CLEAN, b=CLEAN), {}, "holds 2 files"),
        (bytes(range(256)) * 9, {}, "not a CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals(load, content, arguments, message):
    with pytest.raises(ValueError, match=message):
        load(content, **arguments)


def test_paths_that_are_not_files(tmp_path):
    (tmp_path / "members.csv").touch()
    with pytest.raises(FileNotFoundError, match=re.escape("Did you mean 'members.csv'")):
        read_input(tmp_path / "membrs.csv", target="y")
    with pytest.raises(IsADirectoryError, match="folder"):
        read_input(tmp_path, target="y")


@pytest.mark.parametrize("form", ["clean", "gzip", "parquet", "xlsx"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(load, monkeypatch, form, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ValueError, match="past the limit of 3"):
        load(SAME_TABLE[form])


def test_roles_leave_x_and_rows_without_them_are_counted(load):
    text = "n,who,day,junk,x,y\n1,01,02,<1,5,a\n2,1,03,2.5,6,\n3,,04,3.5,7,b\n"
    text += "4,1,05,4.5,9,b\n5,01,06,1,2,a\n6,1,07,1,2,b\n"
    loaded = load(text, groups="who", time="day", drop=["junk"])
    assert loaded.X.to_dict("list") == {"x": [5, 9, 2, 2]}
    assert (list(loaded.y), list(loaded.groups), list(loaded.time)) == (list("abab"), ["01", "1"] * 2, [2, 5, 6, 7])
    assert loaded.y.index.equals(loaded.X.index)
    assert "1 row with no value for 'y'" in said(loaded) and "row numbers: 'n'" in said(loaded)


def test_missing_code_is_pointed_out_and_then_honoured(load):
    text = "a;b;y\n1,5;3;-200\n-200,0;8;2,5\n2,5;-200;3\n0,5;4;1\n"
    assert "in 'y', 'a', 'b'; if it is, pass --missing y=-200 a=-200 b=-200" in said(load(text))
    loaded = load(text, missing=["-200"])
    assert [values_of(loaded.X[name]) for name in "ab"] == [[None, 2.5, 0.5], [8, None, 4]]
    assert "looks like" not in said(loaded) + said(load(table_of([-200, -150, 30, 999, 800])))


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["0", "1", "2", "3+", "3+"], "text stands among the numbers"),
        (["yes", "Yes", "no"], "differ only in case"),
        (["01", "02", "01"], "leading zeros"),
    ],
)
def test_doubtful_labels_are_kept_with_a_note(load, cells, note):
    loaded = load(table_of(cells))
    assert list(loaded.X["x"]) == cells and note in said(loaded)


def test_na_as_a_region(load):
    text = table_of(["EU", "NA", "AS"])
    assert "--categorical" in said(load(text))
    assert list(load(text, categorical=["x"]).X["x"]) == ["EU", "NA", "AS"]


@pytest.mark.parametrize(
    ("name", "cells", "is_kept"),
    [
        ("case", range(1001, 1031), False),
        ("PatientID", [7, 3, 90, 12], False),
        ("name", [f"person {number}" for number in range(30)], False),
        ("site_id", [7, 3, 7, 12], True),
        ("acid", [7, 3, 90, 12], True),
        ("dose", range(0, 60, 2), True),
    ],
)
def test_identifiers_are_not_features(load, name, cells, is_kept):
    assert (name in load(table_of(cells, name=name)).X) == is_kept


def test_names_become_unique(load):
    assert list(load("a,a,,a (2),y\n5,6,7,8,0\n1,2,3,4,1\n").X) == ["a", "a (3)", "column 3", "a (2)"]


def test_stated_header_row_and_encoding(load):
    assert load("5,7,0\n3,9,1\n", target="x2", header_row=0).X.to_dict("list") == {"x0": [5, 3], "x1": [7, 9]}
    assert list(load("p,y\nx,y\n5,0\n3,1\n", header_row=2).X["x"]) == [5, 3]
    assert list(load("x,y\nда,0\nнет,1\n".encode("cp1251"), encoding="cp1251").X["x"]) == ["да", "нет"]


def test_what_appears_late_in_a_large_file_counts(load):
    filler = "w" * 200
    text = "id,x,text,y\n" + f"7,1.5,{filler},0\n" * 60_000 + '007,NA,"Zürich,\nwest",1\n'
    loaded = load(text.encode("cp1252"))
    assert len(loaded.X) == 60_001 and values_of(loaded.X.iloc[-1]) == ["007", None, "Zürich, west"]
    with pytest.raises(ValueError, match="'<1' on line 60004"):
        load(text + "7,<1,w,0\n")


def test_parquet_types_reach_the_selectors(load):
    columns = {
        "size": pa.array(pd.Categorical(["S", "L", "S"], ["S", "L"], ordered=True)),
        "price": [Decimal("1.10"), None, Decimal("2.25")],
        "count": pa.array([3, None, 1], pa.int8()),
        "clock": [time(18), time(6, 30), None],
        "moment": pa.array(pd.to_datetime(["2024-01-01 01:00+01:00"] * 3)),
        "flag": [True, None, False],
        "y": ["b", "a", "b"],
    }
    loaded = load(parquet(columns))
    data = prepare(loaded.X, loaded.y)
    assert data.table.kinds == ("ordinal", "numeric", "numeric", "date", "date", "boolean")
    assert data.table.values[0].tolist() == [0, 1.1, 3, 18 * 3600, 1_704_067_200, 1]
    assert data.target.labels.tolist() == ["b", "a", "b"]


LABELS = st.text("abcé ,;\"'|", max_size=6).map(lambda text: f"L{text}x")
NUMBERS = st.none() | st.floats(-1e12, 1e12).map(lambda number: number + 0.0625)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(LABELS, NUMBERS, st.integers(-50, 50)), min_size=3, max_size=8),
    form=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    missing=st.sampled_from(["", "NA", "?"]),
    index=st.booleans(),
)
def test_round_trip(tmp_path_factory, rows, form, encoding, missing, index):
    frame = pd.DataFrame([("Lx", 0.5, 0), *rows], columns=["label", "größe", "y"])
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    frame.to_csv(path, sep=form[0], decimal=form[1], encoding=encoding, na_rep=missing, index=index)
    loaded = read_input(path, target="y")
    assert {name: values_of(column) for name, column in [*loaded.X.items(), ("y", loaded.y)]} == {
        name: values_of(column) for name, column in frame.items()
    }
