"""Profiles as text and pictures, baselines and sweeps."""

import json
import multiprocessing
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from levels import ROOT
from tracing import compile_python, kernel_text

import tilewright
from tilewright.interpreter.profile import Event
from tilewright.interpreter.timeline import timeline_svg
from tilewright.support.diagnostics import Location
from tilewright.support.sources import Source

X = np.random.default_rng(0).standard_normal((24, 96), np.float32)
SCALING = kernel_text(
    """
    y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    assert width > 0, "no width"
    for i in range(0, x.shape[1], width):
        y[:, i : i + width] = nl.multiply(nl.load(x[:, i : i + width]), 2 if width < 96 else 3)
    return y
    """,
    "x, width=8",
)
CTRL_C = "os.kill(os.getpid(), 2)"
"""It reaches the workers too, which leave it to the caller."""
FORGETTING = "import tilewright.tools.tuning.worker as own; own._kept = b''"
"""As a worker that has been replaced."""
RECT = "{http://www.w3.org/2000/svg}rect"


def test_a_profile_prints_as_the_command_does(command):
    Path("kernel.py").write_text(SCALING)
    profile = compile_python(SCALING).profile(X)
    printed = command("run", "kernel.py", "--input", "24x96xf32", "--no-values")[1]
    assert str(profile).startswith(printed.rstrip())
    assert repr(profile) == str(profile)
    assert len(ElementTree.fromstring(profile._repr_html_()).findall("table")) == 2


def test_the_picture_has_a_bar_for_each_instruction_and_keeps_text_as_text(command):
    Path(name := "<b>&\x1b.py").write_text(SCALING)
    assert command("run", name, "--input", "24x96xf32", "--disable-dge", "--trace=t.SVG")[0] == 0
    titles = [bar[0].text for bar in ElementTree.parse("t.SVG").iter(RECT) if len(bar)]
    assert sum(bool(re.match(r"<b>&\\x1b.py:\d+ bir.tensor_scalar.*: ", t)) for t in titles) == 12


def test_a_long_run_is_drawn_as_how_busy_its_lanes_are():
    at = Location("k.py", 3)
    events = (Event("Vector", "add", 10 * i, 10 * i + 5, at) for i in range(100_000))
    picture = timeline_svg(events, 2e6)
    (lane,) = ElementTree.fromstring(picture).iter("{http://www.w3.org/2000/svg}g")
    area = sum(float(bar.get("width")) * float(bar.get("height")) for bar in lane)
    assert area == pytest.approx(800 * 18 / 4, rel=0.12)
    assert len(picture) < 100_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_follows_lines_that_an_edit_has_moved(command, encoding):
    Path("k.py").write_text(SCALING)
    flags = ("run", "k.py", "--input", "24x96xf32")
    Path("old.json").write_text(old := command(*flags, "--profile=json")[1], encoding)
    Path("k.py").write_text("\n\n" + SCALING)
    assert "Source" not in command(*flags, "--baseline", "old.json")[1]
    flags += ("--param", "width=48", "--baseline", "old.json")
    new = json.loads(command(*flags, "--profile=json")[1])
    assert new["baseline"]["time_ns"] == json.loads(old)["time_ns"]
    assert all(
        each["new"]["number"] == each["old"]["number"] + 2 for each in new["baseline"]["lines"]
    )
    table = command(*flags)[1]
    assert f"{new['time_ns'] / json.loads(old)['time_ns'] - 1:+.1%}" in table
    assert re.search(r"k.py:\d+ +bir.dma_copy %x +12 to 2 ", table)


@pytest.mark.parametrize(
    "text", [None, "", "{", "[]", '{"modes": []}', '{"time_ns": "soon"}', "\xff"]
)
def test_a_baseline_that_is_no_profile_is_refused(command, text):
    if text is not None:
        Path("old.json").write_text(text, "latin-1")
    status, _, errors = command("run", ROOT / "examples/gemm.mlir", "--baseline", "old.json")
    assert (status, errors.startswith("old.json")) == (1, True)


def test_a_trace_does_not_replace_the_baseline(command):
    flags = ("run", ROOT / "examples/gemm.mlir", "--no-values")
    Path("old.json").write_text(old := command(*flags, "--profile=json")[1])
    assert command(*flags, "--baseline", "old.json", "--trace", "old.json")[0] == 1
    assert Path("old.json").read_text() == old


@pytest.mark.slow
def test_the_command_ranks_points_and_fails_a_fast_one_that_is_wrong(command):
    Path("k.py").write_text(SCALING)
    flags = ("--input", "24x96xf32", "--sweep", "width=8,0,96,48", "--profile=json")
    status, output, errors = command("run", "k.py", *flags)
    best, first, wrong, failed = json.loads(output)["points"]
    assert (best["parameters"], first["parameters"]) == ({"width": "48"}, {"width": "8"})
    assert best["profile"]["time_ns"] == compile_python(SCALING).profile(X, width=48).time_ns
    assert "against the first point (width=8), result0 differs" in wrong["error"]
    assert re.fullmatch(r"k.py:\d+: the assertion fails: no width", failed["error"])
    assert (status, "result0 agrees with the first point (width=8)" in errors) == (1, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sweep", "widht=1"], "did you mean 'width'"),
        (["--sweep", "width=1,,2"], "is not NAME=A,B,C"),
        (["--sweep", "width=1", "--param", "width=2"], "'width' is given twice"),
        (["--sweep", "width=1", "--save", "x.npz"], "--sweep makes several runs"),
        ([f"--sweep={name}={'1,' * 100}1" for name in ("width", "buffers")], "10,000 points"),
    ],
)
def test_a_bad_sweep_is_refused(command, flags, message):
    Path("k.py").write_text(SCALING)
    status, _, errors = command("run", "k.py", "--input", "24x96xf32", *flags)
    assert status != 0
    assert message in errors


@pytest.mark.slow
def test_options_of_passes_are_swept_on_any_executor():
    path, shapes = ROOT / "examples/gemm.mlir", [(200, 300), (300, 600), (200, 600)]
    arrays = [np.random.default_rng(1).standard_normal(shape, np.float32) for shape in shapes]
    before, grid = arrays[2].copy(), {"block_m": [128, 256], "buffers": [1, 2, 0]}
    with ThreadPoolExecutor(2) as threads:
        rows = tilewright.sweep(path, *arrays, grid=grid, executor=threads)
    for row in rows[:4]:
        pipeline = "lower-to-bir{{block-m={block_m} buffers={buffers}}}".format(**row.parameters)
        assert row.profile.time_ns == tilewright.compile(path, pipeline).profile(*arrays).time_ns
    times = [row.profile.time_ns for row in rows[:4]]
    assert times == sorted(times)
    assert all("buffers" in row.error for row in rows[4:])
    assert len(list(rows[0].profile.events())) == rows[0].profile.figures["instructions"]
    assert (arrays[2] == before).all()


def test_a_first_point_that_fails_leaves_the_next_as_the_reference():
    with ThreadPoolExecutor(1) as thread:
        source, grid = Source("k.py", SCALING), {"width": [0, 8, 96]}
        rows = tilewright.sweep(source, X, grid=grid, executor=thread)
    assert [row.parameters["width"] for row in rows if row.profile] == [8]


def test_threads_leave_each_others_imports_alone():
    body = "import time\ntime.sleep(0.02 * width)\nimport nki.isa\nnl.store(x, nl.load(x))"
    source, before = Source("k.py", kernel_text(body, "x, width")), (sys.path, sys.stdout)
    with ThreadPoolExecutor(4) as threads:
        rows = tilewright.sweep(source, X, grid={"width": [1, 2, 3, 4]}, executor=threads)
    assert [row.error for row in rows] == [None] * 4
    assert (sys.path, sys.stdout) == before
    assert "nki" not in sys.modules


def test_a_short_sweep_waits_for_no_worker_and_leaves_none(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    before = multiprocessing.active_children()
    rows = tilewright.sweep(Source("k.py", SCALING), X, grid={"width": [8, 0, 96, 48]})
    assert [row.parameters["width"] for row in rows if row.profile] == [48, 8]
    assert [row.parameters["width"] for row in rows.wrong] == [96]
    assert multiprocessing.active_children() == before


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["pass", "os._exit(1)", FORGETTING, CTRL_C])
def test_a_worker_takes_points_and_fails_only_the_one_that_kills_it(monkeypatch, tmp_path, fate):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    body = f"""
    import os, time
    if os.getpid() != {os.getpid()}:
        open({str(mark := tmp_path / "started")!r}, "w").close()
        {fate}
    deadline = time.monotonic() + 100
    while not os.path.exists({str(mark)!r}) and time.monotonic() < deadline:
        time.sleep(0.05)
    for i in range(0, 96, width):
        nl.store(x[:, i : i + width], nl.load(x[:, i : i + width]))
    """
    widths, source = [4, 8, 12, 16, 24, 32, 48], Source("k.py", kernel_text(body, "x, width"))
    rows = tilewright.sweep(source, X, grid={"width": widths})
    assert mark.exists()
    assert [row.parameters["width"] for row in rows if row.profile] == widths["exit" in fate :][
        ::-1
    ]


def test_only_the_sweep_itself_draws_a_bar(monkeypatch, capsys):
    monkeypatch.setattr("tilewright.tools.cli.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with ThreadPoolExecutor(1) as thread:
        tilewright.sweep(Source("k.py", SCALING), X, grid={"width": [8]}, executor=thread)
    drawn = capsys.readouterr().err
    assert ("sweep" in drawn, "checking" in drawn) == (True, False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gets_a_kernel_whose_file_is_gone(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (file := tmp_path / "vanishing.py").write_text(SCALING)
    with monkeypatch.context() as patch, tilewright.simulate():
        patch.syspath_prepend(tmp_path)
        import vanishing
    expected = tilewright.compile(vanishing.kernel).profile(X, width=24).time_ns
    file.unlink()
    where = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        distributed.Client(cluster) as client,
    ):
        grid = {"width": [8, 24, 0]}
        rows = tilewright.sweep(vanishing.kernel, X, grid=grid, executor=client.get_executor())
    del sys.modules["vanishing"]
    assert (rows[0].parameters, rows[0].profile.time_ns) == ({"width": 24}, expected)
    assert re.fullmatch(r"vanishing.py:\d+: the assertion fails: no width", rows[2].error)
