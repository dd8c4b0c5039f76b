"""Rewritten loops give the values of the kernel as written, from a trace and from BIR."""

import random

import numpy as np
import pytest
from test_spilling import integers, spilled

import tilewright

with tilewright.simulate():
    import neuronxcc.nki as nki
    import neuronxcc.nki.isa as nisa
    import neuronxcc.nki.language as nl

VECTORISED, HOISTED = "a loop becomes one wide instruction", "what a loop repeats is done once"


def convolution(loop, block):
    def kernel(x, w, y):
        image, weights, out = nl.load(x), nl.load(w), nl.ndarray(y.shape, y.dtype)
        for b in nl.affine_range(y.shape[1] // block):
            for i in loop(block):
                terms = nisa.tensor_tensor(image[:, nl.ds(b * block + i, 3)], weights, np.multiply)
                out[:, b * block + i] = nisa.tensor_reduce(np.add, terms, axis=[1])
        nl.store(y, out)

    return kernel


@pytest.mark.parametrize(
    ("loop", "block", "length", "instructions"),
    [
        (nl.affine_range, 8, 24, 2),
        (nl.affine_range, 60, 180, 6),
        (nl.affine_range, 171, 171, 342),
        (nl.sequential_range, 8, 24, 48),
    ],
)
def test_an_affine_range_is_vectorised_if_it_stays_narrow(loop, block, length, instructions):
    x, w = integers(5, length + 2), integers(5, 3, seed=1)
    kernel = nki.jit(convolution(loop, block))
    y, profile, _ = spilled(kernel, x, w, np.zeros((5, length), np.float32), arch="trn1")
    np.testing.assert_array_equal(y, sum(x[:, k : k + length] * w[:, k : k + 1] for k in range(3)))
    assert profile.figures["instructions"] == instructions + 3
    assert (VECTORISED in str(profile)) == (instructions < 2 * length)


def test_vectorisation_can_be_turned_off():
    kernel = nki.jit(nki.compiler.skip_middle_end_transformations(convolution(nl.affine_range, 8)))
    _, profile, _ = spilled(kernel, integers(5, 10), integers(5, 3), integers(5, 8))
    assert profile.figures["instructions"] == 19


def windows(trips, width, starts, strides, is_column):
    @nki.jit
    def kernel(x, y):
        t = nl.load(x)
        for i in nl.affine_range(trips):
            a, b, c = (t[:, nl.ds(s + i * d, width)] for s, d in zip(starts, strides, strict=True))
            half = nisa.tensor_scalar(a, np.subtract, b[:, 0] if is_column else 1.0)
            c[...] = nisa.tensor_tensor(half, b, np.add)
        nl.store(y, t)

    return kernel


@pytest.mark.slow
def test_a_loop_that_breaks_its_promise_keeps_the_values_of_its_order():
    rng, x, rewritten = random.Random(0), integers(4, 64), set()
    for _ in range(30):
        trips, width, is_column = rng.randint(2, 4), rng.randint(1, 3), rng.random() < 0.2
        starts, strides = [rng.randint(24, 27) for _ in "abc"], [rng.choice([-6, 1, 6])] * 3
        strides[rng.randrange(3)] = rng.choice([0, *strides])
        kernel = windows(trips, width, starts, strides, is_column)
        y, profile, _ = spilled(kernel, x, np.zeros_like(x))
        t = x.copy()
        for i in range(trips):
            a, b, c = (t[:, s + i * d :][:, :width] for s, d in zip(starts, strides, strict=True))
            c[...] = a - (b[:, :1] if is_column else 1) + b
        np.testing.assert_array_equal(y, t)
        rewritten.add(VECTORISED in str(profile))
    assert rewritten == {False, True}


@pytest.mark.parametrize(
    ("loop", "changes", "is_hoisted"),
    [(nl.static_range, False, True), (nl.static_range, True, False), (range, False, False)],
)
def test_arithmetic_is_hoisted_through_a_static_range(loop, changes, is_hoisted):
    @nki.jit
    def kernel(x, y):
        t, total = nl.load(x), nl.zeros(x.shape, x.dtype)
        for _ in nl.sequential_range(3):
            for j in loop(4):
                part = nl.ds(j * 10, 10)
                total[:, part] += (t[:, part] * t[:, part] + t[:, :10])[:, ::-1]
            if changes:
                t[...] = t * 2
        nl.store(y, total)

    x = integers(6, 40)
    y, profile, _ = spilled(kernel, x, np.zeros_like(x))
    steps = [(x * 2 ** (i * changes)).reshape(6, 4, 10) for i in range(3)]
    np.testing.assert_array_equal(y, sum(t * t + t[:, :1] for t in steps)[..., ::-1].reshape(6, 40))
    assert (HOISTED in str(profile)) == is_hoisted
    assert profile.figures["instructions"] == 3 + 12 + (2 if is_hoisted else 24) + 3 * changes
