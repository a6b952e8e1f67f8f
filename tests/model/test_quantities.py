from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecsched.model import InvalidInput
from vecsched.model import quantities as q
from vecsched.model.limits import MAX_QUANTITY, MAX_SECONDS

PARSERS = [q.parse_cpu, q.parse_bytes, q.parse_count, q.parse_duration]


@pytest.mark.parametrize(
    ("value", "milli"),
    [
        (8, 8000), (1.1, 1100), ("500m", 500), ("0.1m", 1), (" 2 ", 2000), ("1e3", 10**6), (".5", 500),
        ("4 vCPU", 4000), ("250000u", 250), ("1k", 10**6), (np.int32(3), 3000), (np.float32(0.1), 100),
        (Decimal("0.25"), 250), (Fraction(1, 3), 334), ("1e-999999999", 1), (-0.0, 0),
    ],
)  # fmt: skip
def test_cpu(value, milli):
    assert q.parse_cpu(value) == milli


@pytest.mark.parametrize(
    ("value", "size"),
    [
        ("64Gi", 64 * 2**30), ("64 GiB", 64 * 2**30), ("64gi", 64 * 2**30), ("64G", 64 * 10**9),
        ("64GB", 64 * 10**9), ("64gb", 64 * 10**9), ("512M", 512 * 10**6), ("512mb", 512 * 10**6),
        ("1.5Ki", 1536), ("129e6", 129 * 10**6), ("1E3", 1000), ("0.001E", 10**15), ("0m", 0),
        ("1288490188800m", 1288490189), ("1.2Gi", 1288490189), (1e9, 10**9), ("8Pi", MAX_QUANTITY),
    ],
)  # fmt: skip
def test_bytes(value, size):
    assert q.parse_bytes(value) == size


@pytest.mark.parametrize(
    ("value", "count"), [(8.0, 8), ("8", 8), ("2k", 2000), ("100_000", 10**5), (np.uint8(3), 3), ("007", 7)]
)
def test_counts(value, count):
    assert q.parse_count(value, "n") == count


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (90, 90), ("90", 90), ("90s", 90), ("2H", 7200), ("1h30m", 5400), ("1 hour 30 min", 5400),
        ("1:30:00", 5400), ("2-00:00:00", 172800), ("1-12:00", 129600), ("1 day, 0:00:01", 86401),
        ("1.5h", 5400), ("250ms", 0.25), ("1e3", 1000), (timedelta(minutes=2), 120),
        (np.timedelta64(2, "m"), 120), (np.float64(1.5), 1.5), (MAX_SECONDS, MAX_SECONDS),
    ],
)  # fmt: skip
def test_durations(value, seconds):
    assert q.parse_duration(value, "t") == seconds


@pytest.mark.parametrize("parse", PARSERS)
@pytest.mark.parametrize(
    "value",
    [
        -1, "-1", -0.5, float("nan"), float("inf"), "nan", Decimal("NaN"), True, np.True_, None, "", "lots",
        [1], b"1", 1j, "1e999999999", 1e300, pytest.param(10**5000, id="huge"),
        pytest.param("9" * 5000, id="long"), "1,5", "1 2", "٣", np.timedelta64("NaT", "s"),
    ],
)  # fmt: skip
def test_what_is_no_amount_is_refused_by_name(parse, value):
    with pytest.raises(InvalidInput, match=r"^field "):
        parse(value, "field")


@pytest.mark.parametrize(
    ("parse", "value", "message"),
    [
        (q.parse_bytes, "512m", "would be 0.512 bytes.*Write 512Mi or 512M"),
        (q.parse_bytes, "16 gigs", "is not a quantity. Write a number and a unit"),
        (q.parse_bytes, 1.5, "not a whole number of bytes"),
        (q.parse_bytes, MAX_QUANTITY + 1, r"limit of 2\^53 bytes"),
        (q.parse_cpu, f"{MAX_QUANTITY + 1}m", r"limit of 2\^53 millicores"),
        (q.parse_cpu, "500M", "such as 8, 0.5 or 500m"),
        (q.parse_cpu, "8Gi", "not an amount of CPU"),
        (q.parse_cpu, "1,500", "decimals or thousands"),
        (q.parse_count, 0.5, "not a whole number"),
        (q.parse_duration, "1:30", "Write 1h30m or 1m30s"),
        (q.parse_duration, "-1h30m", "negative"),
        (q.parse_duration, timedelta(seconds=-1), "negative"),
        (q.parse_duration, "3 months", "not a duration"),
        (q.parse_duration, np.timedelta64(1, "M"), "no fixed length"),
        (q.parse_duration, MAX_SECONDS + 1, "above the limit"),
    ],
)
def test_a_mistake_is_refused_with_its_hint(parse, value, message):
    with pytest.raises(InvalidInput, match=message):
        parse(value, "field")


@given(st.integers(0, MAX_QUANTITY) | st.integers(0, 4096).map(lambda n: n * 2**30))
def test_exact_forms_read_back(n):
    assert q.parse_cpu(q.exact_cpu(n)) == q.parse_cpu(q.format_cpu(n)) == n
    assert q.parse_bytes(q.exact_bytes(n)) == n


@given(st.sampled_from(PARSERS), st.text("0123456789.eE+-_:, mMGihds", max_size=12))
def test_any_text_is_read_within_limits_or_refused(parse, text):
    try:
        assert 0 <= parse(text, "field") <= MAX_QUANTITY
    except InvalidInput as error:
        assert str(error).startswith("field ")


def test_formats():
    assert [q.format_cpu(n) for n in (0, 500, 8000, 10_000, -1500)] == ["0", "0.5", "8", "10", "-1.5"]
    sizes = (0, 100, 64 * 2**30, 16 * 10**9, 1536 * 2**30, 2**30 + 1)
    assert [q.format_bytes(n) for n in sizes] == ["0", "100B", "64Gi", "16G", "1.5Ti", "1Gi"]
    times = (0, 0.25, 45, 59.9, 90, 3599.9, 5400, 86399, 187200)
    assert [q.format_duration(t) for t in times] == "0s 0.25s 45s 1m 1m30s 1h 1h30m 1d 2d4h".split()  # noqa: SIM905
