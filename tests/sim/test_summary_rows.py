"""A spreadsheet's totals are not jobs, and a job that is called "total" still is one."""

import pytest

from vecsched.sim import read_trace

JOBS = "id,submit,runtime,cpu\na,0,10,1\nb,5,20,2\nc,7,60,1\n"
SUMMED = {
    "total": (JOBS + "Total,12,90,4\n", 1),
    "other case and a colon": (JOBS + "GRAND TOTAL:,12,90,4\n", 1),
    "no submit time": (JOBS + "Total,,90,4\n", 1),
    "rounded": (JOBS + "Sum,12,90.2,4\n", 1),
    "total and average": (JOBS + "Total,12,90,4\nAverage,4,30,1.33\n", 2),
    "subtotals": ("id,submit,runtime\na,0,10\nb,5,20\nx Total,5,30\nc,7,60\ny Total,7,60\nTotal,12,90\n", 3),
    "label outside the id column": (
        "task,id,submit,runtime\nt,a,0,10\nt,b,5,20\nt,c,7,60\nTotal,,12,90\n",
        1,
    ),
}


def read(folder, text):
    (folder / "jobs.csv").write_text(text)
    return read_trace(folder / "jobs.csv")


@pytest.mark.parametrize(("text", "rows"), SUMMED.values(), ids=SUMMED)
def test_a_summary_row_is_counted_as_skipped(tmp_path, text, rows):
    trace = read(tmp_path, text)
    assert trace.ids.tolist() == ["a", "b", "c"]
    assert trace.skipped == {"a total or average of other rows": rows}
    assert trace.notes == ()


def test_a_job_called_total_stays_and_is_noted(tmp_path):
    trace = read(tmp_path, JOBS + "total,12,7,1\n")
    assert trace.ids.tolist() == ["a", "b", "c", "total"]
    (note,) = trace.notes
    assert note.startswith("Line 5 is labelled like a total")


def test_a_job_as_long_as_all_before_it_stays(tmp_path):
    trace = read(tmp_path, JOBS + "checksum,12,90,4\n")
    assert (len(trace), trace.skipped, trace.notes) == (4, {}, ())
