"""Traces as people save them read like clean ones; broken ones say where and why."""

import gzip
import io
import itertools
import pickle
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput
from vecsched.sim import read_trace
from vecsched.sim.traces.formats import swf

CLEAN = """\
id,submit,runtime,queue,pods,cpu,memory,gpu,max_runtime,task,run,preemptible
a,0,90.5,prod,2,0.5,1.5Gi,H100:8,3600,train,r1,true
bé,1200,5400,batch,1,4,,,,,,false
"""
JOBS = [
    ("a", 0, 90.5, 3600, Demand.pods(2, cpu=0.5, memory="1.5Gi", gpu="H100:8"), "prod", "train", "r1", True),
    ("bé", 1200, 5400, None, Demand.pods(1, cpu=4), "batch", None, None, False),
]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SHORT = "id,submit,runtime\n"


def swf_row(id, submit, runtime, allocated=4, requested=4, limit=100, status=1, user=7):
    return f"{id} {submit} -1 {runtime} {allocated} -1 -1 {requested} {limit} -1 {status} {user}{' -1' * 6}\n"


def jobs_of(trace):
    return [
        (
            trace.ids[row],
            trace.submit_us[row] / 1e6,
            trace.runtime_us[row] / 1e6,
            None if trace.max_runtime_us[row] < 0 else trace.max_runtime_us[row] / 1e6,
            trace.demands[trace.demand[row]],
            trace.queues[trace.queue[row]],
            trace.tasks[trace.task[row]],
            trace.runs[trace.run[row]],
            trace.preemptible[row],
        )
        for row in range(len(trace))
    ]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **options):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trace("t", **options)

    return read


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "utf-16-le unmarked": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows code page": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200", '"1,200"').replace("5400", "5 400"),
    "continental thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "spaces": CLEAN.replace(",", " , "),
    "header case": HEADER.title().replace("_", " ") + "".join(ROWS),
    "title and comments": "Jobs of May\n\n# id,submit,runtime\n" + CLEAN + "# end\n",
    "empty rows": HEADER + "\n,,,,\n" + ROWS[0] + "  \n" + ROWS[1] + "\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "two files joined": HEADER + ROWS[0] + HEADER + ROWS[1],
    "unsorted": HEADER + ROWS[1] + ROWS[0],
    "durations": CLEAN.replace("3600", "1h").replace("5400", "1:30:00"),
    "whole floats": CLEAN.replace("prod,2", "prod,2.0"),
    "no last line break": CLEAN.rstrip(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_like_a_clean_one(read, content):
    assert jobs_of(read(content)) == JOBS


@pytest.mark.parametrize(
    ("name", "encoding"), [("é€", "cp1252"), ("é→", "utf-8"), ("东京", "utf-16-le"), ("🚀", "utf-16")]
)
def test_the_only_name_that_shows_the_encoding_may_come_last(read, name, encoding):
    rows = "".join(f"job{number},0,1\n" for number in range(20_000))
    assert read(f"{SHORT}{rows}{name},1,1\n".encode(encoding)).ids[-1] == name


@pytest.mark.parametrize("comment", ["Zürich".encode("cp850"), "Évry".encode() + " Évry".encode("cp1252")])
def test_a_comment_in_another_encoding_does_no_harm(read, comment):
    rows = swf_row(1, 0, 5) + swf_row(2, 1, 5)
    assert list(read(b"; Installation: " + comment + b"\n" + rows.encode()).ids) == ["1", "2"]


@pytest.mark.parametrize(
    "date",
    [
        "2024-01-31 14:05:00",
        "2024-01-31T15:05:00+01:00",
        "2024-01-31T14:05:00Z",
        "2024/1/31 14:05",
        "31.01.2024 14:05",
        "31/01/2024 14:05",
        "1/31/2024 2:05 PM",
    ],
)
def test_dates_become_unix_time(read, date):
    assert read(f"{SHORT}a,{date},1\n").submit_us.tolist() == [1_706_709_900_000_000]


def test_a_later_row_settles_which_part_is_the_day(read):
    trace = read(f"{SHORT}a,01/02/2024,1\nb,13/02/2024,1\n")
    assert trace.submit_us[1] - trace.submit_us[0] == 12 * 86400 * 10**6


def test_equal_demands_are_one_object_and_ties_keep_file_order(read):
    trace = read("id,submit,runtime,cpu\nz,5,1,1\ny,5,1,1000m\nx,0,1,1.0\n")
    assert trace.ids.tolist() == ["x", "z", "y"]
    assert trace.demands == (Demand.pods(1, cpu=1),)


def test_rows_that_cannot_run_are_counted_by_cause(read):
    trace = read(f"{SHORT}a,0,1\nb,1,\nc,,1\nd,2,\n")
    assert (len(trace), trace.skipped) == (1, {"no runtime": 2, "no submit time": 1})


def test_what_was_assumed_is_noted(read):
    unused, tiny, cut = read("id,submit,runtime,user,memory\na,0,1,ann,64").notes
    assert '"user"' in unused
    assert "64 bytes" in tiny
    assert "no line break" in cut
    assert read(CLEAN).notes == ()


def test_swf_fields(read):
    trace = read(
        "; MaxNodes: 4\n; MaxProcs: 32\n"
        + swf_row(1, 0, 50, allocated=8, requested=6)
        + swf_row(2, 1, 0, allocated=8, requested=-1, limit=-1, user=-1)
        + swf_row(3, 2, -1)
        + swf_row(4, 2, 5, allocated=-1, requested=-1)
        + swf_row(5, -1, 5)
        + swf_row(1, 0, 20, status=2)
    )
    assert jobs_of(trace) == [
        ("1", 0, 50, 100, Demand.pods(6, cpu=1), None, "7/100", None, False),
        ("2", 1, 0, None, Demand.pods(8, cpu=1), None, None, None, False),
    ]
    assert trace.skipped == {"no runtime": 1, "no processors": 1, "no submit time": 1, "a partial run": 1}
    assert trace.clusters[0].capacity.cpu_milli == 32_000


def test_the_swf_fast_path_gives_the_same_jobs_as_the_python_reader(read, monkeypatch):
    rows = itertools.product((0, 5, -1, 1.5), (2, -1), (4, 0, -1), (100, 0, -1), (1, 3), (7, "07", -1))
    text = "".join(swf_row(id, id % 50, *row) for id, row in enumerate(2 * list(rows)))
    fast_path, left_to_python = swf.add_simple_swf_rows, []

    def watched(*arguments):
        for numbered_line in fast_path(*arguments):
            left_to_python.append(numbered_line)
            yield numbered_line

    monkeypatch.setattr(swf, "add_simple_swf_rows", watched)
    fast = read(text)
    monkeypatch.setattr(swf, "add_simple_swf_rows", lambda text, *_: enumerate(io.StringIO(text), 1))
    slow = read(text)
    assert (jobs_of(fast), fast.skipped) == (jobs_of(slow), slow.skipped)
    assert len(left_to_python) < text.count("\n") - 50


@pytest.mark.parametrize("field", range(18))
def test_the_swf_fast_path_leaves_every_unusual_field_to_the_python_reader(read, monkeypatch, field):
    def outcome(text):
        try:
            trace = read(text)
        except InvalidInput as error:
            return str(error)
        return jobs_of(trace), trace.skipped, trace.logged_wait_us.tolist(), trace.tasks

    texts, first = [], swf_row(1, 0, 5, 2, 4, 100, 1, 7)
    for value in ("-12", "-1.0", "-", "04", "4x", "999999999", "1000000000", "9" * 30, "4\x0b4", "4\t", "٤"):
        fields = swf_row(2, 0, 5, 2, 4, 100, 1, 7).split()
        fields[field] = value
        texts += [first + " ".join(fields) + end for end in ("\n", "")]
    fast = list(map(outcome, texts))
    monkeypatch.setattr(swf, "add_simple_swf_rows", lambda text, *_: enumerate(io.StringIO(text), 1))
    assert fast == list(map(outcome, texts))


@pytest.mark.parametrize("names", [["b", "a", "cc"], ["é", "a", "日本"]])
def test_ids_read_as_a_sequence_in_order_of_submission(read, names):
    ids = read("id,submit,runtime\n" + "".join(f"{id},{9 - at},1\n" for at, id in enumerate(names))).ids
    assert list(pickle.loads(pickle.dumps(ids))) == names[::-1]
    assert (len(ids), ids[0], ids[-1], ids[1:].tolist()) == (3, names[2], names[0], names[1::-1])
    with pytest.raises(IndexError):
        ids[3]


@pytest.mark.parametrize("ids", [(1, 2, 2), (9, 10, 9), (3, 1, 2, 1), (1, 3, 2, 3)])
def test_a_repeated_id_is_found_whether_or_not_the_ids_ascend(read, ids):
    text = "".join(swf_row(id, 0, 5, 2, 4, 100, 1, 7) for id in ids)
    with pytest.raises(
        InvalidInput, match=f':{len(ids)}: .*"{ids[-1]}" is already used on line {ids.index(ids[-1]) + 1}'
    ):
        read(text)


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", CLEAN)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return buffer.getvalue()


LONG = (SHORT + "".join(f"j{n},{n},{n * n % 977}\n" for n in range(5000))).encode()
BROKEN = {
    "negative": (f"{SHORT}a,0,-5\n", "t:2: runtime -5 is negative"),
    "nan": (f"{SHORT}a,0,1\nb,nan,1\n", "t:3: submit nan is not a finite number"),
    "overflow": (f"{SHORT}a,0,1e400\n", 't:2: runtime "1e400" is above the limit'),
    "milliseconds": (
        f"{SHORT}a,1700000000000,1\n",
        "(?s)t:2: submit .* above the limit.*--time-unit submit=ms",
    ),
    "misspelt value": (f"{SHORT}a,0,1o\n", 't:2: runtime "1o" is not a duration'),
    "misspelt memory": (CLEAN.replace("1.5Gi", "2 gigs"), 't:2: memory "2 gigs" is not a quantity'),
    "half a pod": (CLEAN.replace("prod,2", "prod,2.5"), "t:2: pods 2.5 is not a whole number"),
    "flag": (CLEAN.replace("true", "ture"), 't:2: preemptible "ture" is neither'),
    "duplicate id": (f"{SHORT}a,0,1\n\na,1,1\n", 't:4: job id "a" is already used on line 2'),
    "no id": (f"{SHORT},0,1\n", "t:2: id is empty"),
    "long id": (f"{SHORT}{'a' * 513},0,1\n", "t:2: id .* limit of 512"),
    "escape in id": (CLEAN.replace("bé", "b\x1b[2J"), "t:3: id .* control character"),
    "misspelt column": (CLEAN.replace("max_runtime", "max_runtme"), 't:1: .*Did you mean "max_runtime"'),
    "renamed column": (CLEAN.replace("gpu", "num_gpus"), 't:1: .*Did you mean "gpu"'),
    "missing column": ("id,submit\na,0\n", "t:1: the header has no column runtime"),
    "repeated column": ("id,submit,runtime,ID\n", 't:1: the column "id" appears twice'),
    "cut row": (f"{SHORT}a,0,1\nb,1", "t:3: the trace is cut off mid-row"),
    "short row": (f"{SHORT}a,0\nb,1,1\n", "t:2: the header has 3 columns, and this row has 2"),
    "wide row": (f"{SHORT}a,0,1,5\n", "t:2: the header has 3 columns, and this row has 4"),
    "open quote": (f'{SHORT}"a,0,1\nb,0,1\n', "t:2: a quoted cell is cut off"),
    "ambiguous number": ("id;submit;runtime\na;0;1.234\n", "t:2: runtime .* decimal mark or a thousands"),
    "ambiguous date": (f"{SHORT}a,01/02/2024,1\n", "t:2: submit .* which part is the day"),
    "impossible date": (f"{SHORT}a,2024-02-30,1\n", "t:2: submit .* not a valid date"),
    "dates and seconds": (f"{SHORT}a,2024-02-03,1\nb,5,1\n", "t:3: submit .* rows above have dates"),
    "empty": ("\n", "t: the file is empty"),
    "header alone": (SHORT, "t: the trace has no job that can run"),
    "prose": ("Dear all,\n", "t:1: this is not a known kind of trace"),
    "binary": (b"abc\n\x01\x00\x00\x02", "t: this is not a text file"),
    "zero byte": (CLEAN.replace("bé", "b\0"), "t:3: this is binary data"),
    "zip": (zipped(), "t: this is a zip archive"),
    "tar": (tarred(), "t: this is a tar archive"),
    "cut gzip": (gzip.compress(LONG)[:-2000], r"t:4\d{3}: the gzip data is cut off"),
    "damaged gzip": (gzip.compress(LONG)[:-8] + bytes(8), r"t:\d+: the gzip data is damaged"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "t:3: the text is damaged, cut off"),
    "endless line": (SHORT + "a" * 200_000, "t:2: .* limit of 65,536 characters"),
    "gzip bomb": (gzip.compress(LONG[:18] + (b" " * 999 + b"\n") * 20_000), "limit of 200 times"),
    "swf negative": (swf_row(1, 0, -7), r't:1: run time \(field 4\) "-7" is negative'),
    "swf nan": (swf_row(1, 0, 1) + swf_row(2, "nan", 1), "t:2: submit time .* is not a number"),
    "swf overflow": (swf_row(1, 0, "1e999"), "t:1: run time .* above the limit"),
    "swf too wide": (swf_row(1, 0, 1, requested=2_000_000), "t:1: .*1,000,000"),
    "swf duplicate": (swf_row(1, 0, 1) * 2, 't:2: job id "1" is already used on line 1'),
    "swf cut": (swf_row(1, 0, 1) + "2 5 -1 7", "t:2: the trace is cut off mid-row, after 4 of 18"),
    "swf size": ("; MaxProcs: many\n" + swf_row(1, 0, 1), 't:1: MaxProcs "many" is not a number'),
}


@pytest.mark.parametrize(("content", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_says_where_and_why(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_format_overrides_the_content(read):
    with pytest.raises(InvalidInput, match="t:1: the table has no header"):
        read(swf_row(1, 0, 1), format="CSV")
    with pytest.raises(InvalidInput, match='Did you mean "swf"'):
        read(CLEAN, format="swff")


@given(
    base=st.sampled_from([CLEAN, f"{SHORT}a,31/01/2024 2:05 PM,1\n", "; MaxProcs: 8\n" + swf_row(1, 0, 5)]),
    edits=st.lists(st.tuples(st.integers(0, 200), st.text('019,.;:"-e/ \n#²٣é', max_size=4)), max_size=4),
)
def test_any_edit_gives_sane_times_or_an_error_naming_the_file(tmp_path_factory, base, edits):
    for position, text in edits:
        position %= len(base)
        base = base[:position] + text + base[position + 1 :]
    path = tmp_path_factory.getbasetemp() / "edited"
    path.write_text(base, encoding="utf-8")
    try:
        trace = read_trace(path)
    except InvalidInput as error:
        assert str(error).startswith(f"{path}:")
    else:
        assert min(trace.submit_us.min(), trace.runtime_us.min()) >= 0


@pytest.mark.parametrize(
    ("name", "rows", "skipped"),
    [("KTH-SP2-1996-2.1-cln", 28_476, {"no processors": 1}), ("NASA-iPSC-1993-3.1-cln", 18_239, {})],
)
def test_archive_logs_account_for_every_row(shared, name, rows, skipped):
    trace = read_trace(shared / f"traces/raw/{name}.swf.gz")
    assert trace.skipped == skipped
    assert len(trace) + sum(skipped.values()) == rows
