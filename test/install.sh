#!/usr/bin/env bash
# Installs Tilewright from a wheel and from a git URL, each in a clean environment outside the
# checkout, and runs each kind of job there. The first has no extras, and the second all of them.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/examples" .

for kind in wheel git; do
  "${PYTHON:-python3}" -m venv "$kind"
done
rm -rf "$root/build/lib" # setuptools would pack whatever an earlier build left there.
wheel/bin/pip wheel --quiet --no-deps --wheel-dir dist "$root"
wheel/bin/pip install --quiet dist/tilewright-*.whl
git/bin/pip install --quiet "tilewright[pallas,stablehlo] @ git+file://localhost$root"

for kind in wheel git; do
  echo "Installed from $kind:"
  "$kind/bin/tilewright-opt" examples/gemm.mlir -p gemm-advice -o /dev/null
  run="$kind/bin/tilewright-run"
  $run examples/gemm.mlir -p lower-to-bir --check-passes --profile
  $run examples/sparse_layer.mlir -p lower-to-pe --check-passes
  $run examples/kernels/rmsnorm.py --input 300x512xbf16 --input 512xbf16
  $run examples/xdna_gemm.mlir -p lower-to-xdna --check-passes
  $run examples/sparsecore/gather_loop.mlir -p convert-gather-to-sparsecore --check-passes
  $run examples/exports/linear.mlir -p lower-to-bir --check-passes
  $run examples/kernels/older_api.py --entry softmax --input 300x70xf32
  $run examples/kernels/rmsnorm.py --input 300x512xbf16 --input 512xbf16 --sweep epsilon=1e-5,1e-6
  "$kind/bin/python" -m tilewright examples/linear_data.py "$kind-data"
  "$kind/bin/tilewright-pack" "$kind-data/model.safetensors" -o "$kind-data/packed.safetensors"
  $run examples/linear.mlir --sparse arg1=2:4 --compare bf16,sparse
done

gather=(examples/sparsecore/embedding.py --entry gather --input 4096x128xf32 --input 8192xi32)
git/bin/tilewright-run "${gather[@]}"
if wheel/bin/tilewright-run "${gather[@]}" 2>without-jax.txt; then exit 1; fi
grep --fixed-strings '[pallas]' without-jax.txt
