"""Files from other programs, options by column, two-file tables, and files that would fill the memory."""

import gzip
import shlex
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from optsel.data import limits
from optsel.data.files import ReadOptions, read_input

FRAME = pd.DataFrame({"dose": [1.5, 2.5, None, 4.0], "arm": ["a b", "c", "c", "a b"], "y": [1, 0, 1, 0]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def read(path, text=None, target="y", keep=(), **options):
    if text is not None:
        path.write_text(text)
    return read_input(path, target, options=ReadOptions(**options), keep=keep)


def write_arff(frame, path):
    head = "% A comment\n\n@RELATION t\n@attribute dose real\n@attribute arm {'a b',c}\n@attribute y integer\n@data\n"
    path.write_text(head + frame.to_csv(header=False, index=False, na_rep="?").replace("a b", "'a b'"))


def write_labelled(frame, path):
    labels = {"arm": {1: "a b", 2: "c"}, "dose": {4: "highest"}}
    pyreadstat.write_sav(frame.assign(arm=[1, 2, 2, 1]), str(path), variable_value_labels=labels)


WRITERS = {
    "arff": write_arff,
    "stata": lambda frame, path: frame.to_stata(path, write_index=False),
    "new stata": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "spss": write_labelled,
    "sas": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
}


@pytest.mark.parametrize("program", WRITERS)
def test_other_programs_files_give_the_same_table(path, program):
    WRITERS[program](FRAME, path)
    loaded, clean = read(path), read(path, FRAME.to_csv(index=False))
    pd.testing.assert_frame_equal(loaded.X, clean.X)
    pd.testing.assert_series_equal(loaded.y, clean.y)


def test_a_damaged_file_names_its_program(path):
    with pytest.raises(ValueError, match="cannot be read as SPSS"):
        read(path, "$FL2 and no more")


def test_numeric_reads_padded_numbers_bounds_and_pairs(path):
    text = "a,lab,bp,y\n" + "".join(
        f"00{i},{'<0.5' if i == 3 else i / 4},{120 + i}/{60 + i},{i % 2}\n" for i in range(30)
    )
    with pytest.raises(ValueError, match="--numeric 'lab' to take each bound"):
        read(path, text)
    assert sum("--numeric COL" in note for note in read(path, numeric=["lab"]).notes) == 2
    row = read(path, numeric=["a", "lab", "bp"]).X.iloc[3].to_dict()
    assert row == {"a": 3, "lab": 0.5, "bp (first)": 123, "bp (second)": 63}


def test_the_advised_marker_blanks_only_its_own_column(path):
    (note,) = read(path, "my kids,pulse,y\n1,99,99\n99,80,70\n2,120,130\n0,70,88\n").notes
    loaded = read(path, missing=shlex.split(note.partition("pass --missing")[2]))
    assert (loaded.X.isna().sum().to_dict(), len(loaded.y)) == ({"my kids": 1, "pulse": 0}, 4)
    with pytest.raises(ValueError, match="Did you mean 'pulse'"):
        read(path, missing=["puls=99"])


def test_numbers_lined_up_with_spaces_may_be_followed_by_a_tab(path):
    text = "".join(
        f'{18 + i}.0   8   {"?    " if i == 1 else "307.0"}      1\t"car no {i % 2}"\n' for i in (0, 1, 3, 7)
    )
    loaded = read(path, text, target="x0", header_row=0)
    assert (loaded.y.tolist(), loaded.X.iloc[0].tolist()) == ([18, 19, 21, 25], [8, 307, 1, "car no 0"])


def test_two_lone_quotes_do_not_swallow_the_rows_between_them(path):
    with pytest.raises(ValueError, match="opens on line 3 and closes on line 5"):
        read(path, 'a\tnote\ty\n1\tx\t0\n2\t"\t1\n3\tx\t0\n4\t"\t1\n5\tx\t1\n')


def test_parquet_is_read_as_pandas_wrote_it(path):
    until = np.array(["9999-12-31", "2020-01-01"] * 2, "datetime64[us]")
    frame = FRAME.assign(ward=pd.Categorical([7, 3, 7, 3]), until=until).set_index(pd.Index([0.5, 1, 2, 3], name="t"))
    pyarrow.parquet.write_table(pa.Table.from_pandas(frame), path, use_deprecated_int96_timestamps=True)
    X = read(path).X
    assert (list(X), X.ward.dtype.name, X.until[0].year) == (["dose", "arm", "ward", "until"], "category", 9999)
    assert read_input(path, "y", time="t").time.tolist() == [0.5, 1, 2, 3]


def test_a_merged_cell_holds_for_its_rows_and_a_far_stray_cell_is_left_out(path):
    book = openpyxl.Workbook()
    for row in [["patient", "a", "y"], ["p", 1.5, 0], [None, 2.5, 1], ["q", 0.5, 1], [None, 3.5, 0]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["XFD1048576"] = "x"
    book.save(path)
    loaded = read(path)
    assert loaded.X.patient.tolist()[:3] == ["p", "p", "q"] and pd.isna(loaded.X.patient[3])
    assert "row 1048576" in loaded.notes[0]


def test_genes_as_rows_join_their_outcomes_by_sample_name(path, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("age,sample,y,died\n50,s3,ill,1\n61,s9,ill,0\n70,s1,well,0\n44,s2,ill,1\n")
    text = "gene\ts1\ts2\ts3\ts4\nTP53\t1.5\t2.5\t3.5\t4.5\nMYC\t9\tNA\t7\t6\n"
    loaded = read(path, text, transpose=True, labels=labels, keep=["age"])
    assert loaded.X.fillna(0).to_dict("list") == {"TP53": [1.5, 2.5, 3.5], "MYC": [9, 0, 7], "age": [70, 44, 50]}
    assert loaded.y.tolist() == ["well", "ill", "ill"]
    assert all(words in " ".join(loaded.notes) for words in ("«s4»", "«s9»", "Did not use 'died' of"))
    with pytest.raises(ValueError, match="No column of the --labels file holds the table's sample names"):
        read(path, labels=labels)


def test_a_transposed_table_may_hold_its_own_target(path):
    loaded = read(path, ",s1,s2,s3\ny,ill,well,ill\ng1,1.5,2,3\ng2,4,6,5\n", transpose=True)
    assert (loaded.X.to_dict("list"), loaded.y.tolist()) == (
        {"g1": [1.5, 2, 3], "g2": [4, 6, 5]},
        ["ill", "well", "ill"],
    )


BOMBS = {
    "bytes in one line": b"1," * 2**23,
    "unpacked bytes": (b"1," + b"x" * 100_000 + b"\n") * 160,
    "rows are past": b"1,0\r" * 2**22,
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("cause", BOMBS)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused_in_little_memory(path, cause, monkeypatch):
    import resource

    import psutil

    monkeypatch.setattr(limits, "MAX_ROWS", 10_000_000)
    path.write_bytes(gzip.compress(b"a,y\n") + gzip.compress(BOMBS[cause]) * 250)
    read(path.with_name("warm"), "a,y\n1,2\n5,4\n")
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, before[1]))
    try:
        with pytest.raises(ValueError, match=cause):
            read(path)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_long_text_that_parquet_stores_once_is_measured_first(path):
    text = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])
    pyarrow.parquet.write_table(pa.table({"a": text, "y": np.arange(50_000)}), path, store_schema=False)
    with pytest.raises(ValueError, match="unpacked bytes"):
        read(path)
