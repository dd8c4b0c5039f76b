"""`tilewright-opt`: files as people save them, bad input, and expectations."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from levels import ROOT

from tilewright.support import sources
from tilewright.support.limits import MAX_NESTING

CLEAN = (ROOT / "examples/sparse_layer.mlir").read_text()
BIN = Path(sys.executable).parent


@pytest.mark.slow
@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("  ", "\t").encode(),
        CLEAN.replace("// One", "// Größe ≤ 128 \u2028\x0c\x85 注释").encode(),
        CLEAN.rstrip().encode(),
    ],
    ids=["bom", "crlf", "tabs", "non-ascii", "no-final-newline"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(command, monkeypatch, saved):
    Path("clean.mlir").write_text(CLEAN)
    Path("saved.mlir").write_bytes(saved)
    expected = command("opt", "clean.mlir", "-p", "lower-to-bir")
    assert command("opt", "saved.mlir", "-p", "lower-to-bir") == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert command("opt", "-p", "lower-to-bir") == expected

    Path("saved.mlir").write_bytes(saved.replace(b"nki.tensor_copy", b"nki.dma_copy"))
    line = CLEAN[: CLEAN.index("nki.tensor_copy")].count("\n") + 1
    assert command("opt", "saved.mlir")[2].startswith(f"saved.mlir:{line}:")


@pytest.mark.parametrize("text", ["", "\n\n", "// only a comment", "#unused = 1\n"])
def test_an_empty_file_is_an_empty_module(command, text):
    Path("a.mlir").write_text(text)
    assert command("opt", "a.mlir") == (0, "builtin.module {\n}\n\n", "")


def nested(depth):
    loops = "".join(f"affine.for %i{n} = 0 to 1 {{\n" for n in range(depth - 1))
    body = "nki.nc_matmul dst(%p) stationary(%w) moving(%w)\n"
    return (
        'func.func @f(%w: memref<4x4xf32, "sbuf">, %p: memref<4x4xf32, "psum">) {\n'
        f"{loops}{body}{'}' * (depth - 1)}\nreturn\n}}"
    )


def test_nesting_up_to_the_limit_works(command):
    Path("a.mlir").write_text(f"module {{{nested(MAX_NESTING - 1)}}}")
    assert command("opt", "a.mlir", "--cse", "--lower-to-bir", "-o", "b.mlir")[0] == 0
    assert command("run", "b.mlir")[0] == 0


@pytest.mark.parametrize(
    ("contents", "flags", "status", "message"),
    [
        (None, [], 1, "a.mlir: error: cannot read it: No such file"),
        (b"// caf\xe9", [], 1, "a.mlir: error: it is not UTF-8 text (found the byte 0xe9)"),
        ("module {}".encode("utf-16"), [], 1, "save it as UTF-8"),
        (b"func.func @f( {", [], 1, "a.mlir:1:15: error:"),
        (b"\x00\x01", [], 1, "a.mlir:1:1: error:"),
        (b"#a = " + b"[" * 5000, [], 1, "a.mlir:1:1: error: attributes, types or expressions nest"),
        (nested(5000).encode(), [], 1, f"nest deeper than the limit of {MAX_NESTING}"),
        (b"//" * 200_000, [], 1, "longer than the limit of 300,000 characters"),
        (b"", ["-p", "cse,,dce"], 1, "cannot read the pipeline 'cse,,dce': unexpected ',dce'"),
        (b"", ["-p", "builtin.module(cse"], 1, "a ')' is missing"),
        (b"", ["-p", "cse{"], 1, "cannot read the pipeline"),
        (b"", ["-p", "cse{a=%}"], 1, "cannot read the pipeline"),
        (b"", ["-p", "canonicalise"], 1, "did you mean 'canonicalize'?"),
        (b"", ["--lower-to-bri"], 2, "did you mean '--lower-to-bir'?"),
        (b"", ["-split-input-files"], 2, "did you mean '--split-input-file'?"),
        (b"", ["--lower-to-bir=sparse-weight=any-float"], 1, "did you mean 'sparse-weights'?"),
        (b"", ["--lower-to-bir=sparse-weights=bf16"], 1, "expected float32r, marked or any-float"),
        (b"", ["--lower-to-bir=buffers=two"], 1, "is 'two', expected an integer"),
        (b"", ["--lower-to-bir=buffers=true"], 1, "is 'True', expected an integer"),
        (b"", ["--bir-allocate=spill=5"], 1, "is '5', expected true or false"),
        (b"", ["--check-passes"], 2, "no flag or pass '--check-passes' (see --help)"),
        (b"", ["--cse=fast=1"], 1, "has no option 'fast'; it takes none"),
        (b"", ["-t", "mlri"], 1, "no output format 'mlri'; did you mean 'mlir'?"),
        (b"", ["--mlir-print-ir-after=canonicalise"], 1, "did you mean 'canonicalize'?"),
        (b"", ["--target=trn2"], 1, "no output format 'trn2'; --arch trn2 chooses the hardware"),
        (b"", ["--verify-diagnostics", "-o", "a.mlir"], 1, "the output would replace this input"),
        (b"", ["-f", "c"], 1, "no input format 'c'"),
        (b"func.func private @f()", ["--no-implicit-module"], 1, "builtin.module operation"),
        (b"", ["-o", "missing/out.mlir"], 1, "missing/out.mlir: error: cannot write it"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_input_is_one_diagnostic(command, monkeypatch, contents, flags, status, message):
    monkeypatch.setattr(sources, "MAX_SOURCE_CHARACTERS", 300_000)
    if contents is not None:
        Path("a.mlir").write_bytes(contents)
    Path("out.mlir").write_text("kept")
    found, out, err = command("opt", "a.mlir", "-o", "out.mlir", *flags)
    assert (found, out, err.count("error:")) == (status, "", 1)
    assert message in err
    assert Path("out.mlir").read_text() == "kept"


def test_a_directory_is_refused(command):
    assert command("opt", ".") == (1, "", ".: error: cannot read it: Is a directory\n")


def test_output_onto_the_input_loses_nothing(command, tmp_path):
    Path("a.mlir").write_text(CLEAN)
    Path("a.mlir").chmod(0o640)
    Path("link.mlir").symlink_to("a.mlir")
    assert command("opt", "a.mlir", "--arch=trn1", "-o", "a.mlir")[0] == 1
    assert Path("a.mlir").read_text() == CLEAN
    assert command("opt", "a.mlir", "--lower-to-bir", "-o", "link.mlir")[0] == 0
    assert "bir.matmult_sparse" in Path("a.mlir").read_text()
    assert Path("a.mlir").stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mlir", "link.mlir"]


def test_users_text_cannot_steer_the_terminal(command):
    Path("a.mlir").write_text('"x.\\1B[2J"() : () -> () // \x1b[31m')
    err = command("opt", "a.mlir")[2]
    assert "\x1b" not in err
    assert "x.\\x1b[2J" in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["tilewright-opt"], 0), (["tilewright-run", "--expect=arg3=zeros.npy"], 1)],
)
def test_a_closed_pipe_is_quiet_and_hides_no_failure(command, arguments, status):
    np.save("zeros.npy", np.zeros((384, 1024)))
    reader, writer = os.pipe()
    os.close(reader)
    program, *flags = arguments
    call = [BIN / program, ROOT / "examples/sparse_layer.mlir", *flags]
    done = subprocess.run(call, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr.count("error:")) == (status, status)
    assert "pipe" not in done.stderr.lower().replace(str(ROOT).lower(), "")


BAD = "%y = arith.negf %x : f32"


def test_every_part_is_processed_with_true_line_numbers(command):
    Path("a.mlir").write_text(f"{BAD}\n// -----\nmodule {{}}\n// -----\n\n{BAD}\n")
    status, out, err = command("opt", "a.mlir", "--split-input-file")
    assert (status, out) == (1, "builtin.module {\n}\n\n")
    assert [line[:10] for line in err.splitlines() if "error" in line] == [
        "a.mlir:1:1",
        "a.mlir:6:1",
    ]


@pytest.mark.parametrize(
    ("text", "failures"),
    [
        (f"{BAD} // expected-error {{{{never defined}}}}", []),
        (f"{BAD}\n// expected-error @above {{{{%x}}}}", []),
        (
            f"// expected-error@below {{{{%x}}}}\n// expected-note@below {{{{x}}}}\n{BAD}",
            ['2:4: error: expected note "x" was not'],
        ),
        (f"// expected-error-re @+2 {{{{{{{{%[a-z]}}}} is used}}}}\n\n{BAD}", []),
        (
            f"// expected-error @+1 {{{{%[a-z] is used}}}}\n{BAD}",
            ["2:1: error: unexpected", "1:4: error: expected error"],
        ),
        (
            f"// expected-error {{{{%x}}}}\n{BAD}",
            ["2:1: error: unexpected", "1:4: error: expected error"],
        ),
        (
            f"{BAD} // expected-warning {{{{%x}}}}",
            ["1:1: error: unexpected error", "expected warning"],
        ),
        (BAD, ["1:1: error: unexpected error: %x is used but never defined"]),
        ("// expected-error {{anything}}", ['expected error "anything" was not produced']),
        ("// expected-error @nowhere {{x}}", ["cannot read this expectation"]),
        ("// expected-error-re {{{{(}}}}", ["bad regular expression"]),
    ],
)
def test_missing_and_unexpected_diagnostics_both_fail(command, text, failures):
    Path("a.mlir").write_text(text)
    status, _, err = command("opt", "a.mlir", "--verify-diagnostics")
    found = [line for line in err.splitlines() if line.startswith("a.mlir:")]
    assert status == bool(failures)
    assert all(part in line for part, line in zip(failures, found, strict=True))


def test_xdsl_opts_testing_flags(command):
    Path("a.mlir").write_text("func.func @f() {\n  affine.for %i = 0 to 4 step 0 {}\n  return\n}")
    assert command("opt", "a.mlir")[0] == 1
    assert "step 0" in command("opt", "a.mlir", "--disable-verify")[1]
    assert command("opt", "a.mlir", "--disable-verify", "--shrink")[0] == 1
    Path("a.mlir").write_text("(")
    status, out, _ = command("opt", "a.mlir", "--parsing-diagnostics")
    assert (status, out[:17]) == (0, "a.mlir:1:1: error")


def test_every_flag_of_xdsl_opt_is_here(command):
    theirs = subprocess.run([BIN / "xdsl-opt", "--help"], capture_output=True, text=True).stdout
    usage = theirs.partition("\n\n")[0].replace("[", " ").replace("]", " ").split()
    flags = [word for word in usage if word.startswith("-")]
    ours = command("opt", "--help")[1].replace(",", " ").split()
    assert len(flags) > 15
    assert [flag for flag in flags if flag not in ours] == []


@pytest.mark.parametrize(
    ("example", "flags", "hint"),
    [
        ("gemm.mlir", [], "add -p lower-to-nki"),
        ("sparse_layer.mlir", ["--lower-to-bir"], "stop before convert-nki-to-penguin"),
        ("xdna_tile.s", [], "the program is not for Trainium"),
    ],
)
def test_a_program_at_another_level_is_told_the_way_to_nki_python(command, example, flags, hint):
    status, _, errors = command("opt", ROOT / "examples" / example, *flags, "-t", "nki-python")
    assert status == 1
    assert hint in errors


def test_mlir_under_the_name_of_another_format_is_pointed_out(command):
    Path("a.mlir").write_text(CLEAN)
    status, _, errors = command("opt", "a.mlir", "-o", "a.json")
    assert (status, errors.strip().endswith("-t bir-json writes that")) == (0, True)
    assert command("opt", "a.mlir", "-o", "a.json", "-t", "mlir") == (0, "", "")
    assert command("run", "a.json", "-f", "mlir")[0] == 0


def test_entry_chooses_the_function_that_is_encoded(command):
    Path("one.mlir").write_text(CLEAN)
    Path("two.mlir").write_text("func.func @other() { return }\n" + CLEAN)
    flags = ["--lower-to-pe", "-t", "pe-bin", "-o"]
    assert command("opt", "one.mlir", *flags, "one.bin")[0] == 0
    assert "name the entry (--entry)" in command("opt", "two.mlir", *flags, "two.bin")[2]
    assert command("opt", "two.mlir", "--entry=sparse_layer", *flags, "two.bin")[0] == 0
    assert Path("two.bin").read_bytes() == Path("one.bin").read_bytes()
