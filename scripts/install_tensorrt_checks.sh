#!/bin/bash
# Install what the tests need to check the TensorRT backend without a GPU (x86_64 Linux, 90 MB):
#   - TensorRT-RTX, which parses and builds engines with no GPU or driver;
#   - the Python bindings of TensorRT 10.3 and 11, for their classes, enums and signatures.
# All are NVIDIA's, under NVIDIA's licence. The tests skip by name without them.
#
# Usage: scripts/install_tensorrt_checks.sh [PYTHON or VENV]    (default: .venv)
set -euo pipefail

python=${1:-.venv}
if [ -d "$python" ]; then python=$python/bin/python; fi
root=$("$python" -c 'import sys; print(sys.prefix)')/share/tensorrt-checks
install() { "$python" -m pip install --quiet --disable-pip-version-check --no-deps "$@"; }

install tensorrt-rtx-cu12-libs==1.7.1.116 tensorrt-rtx-cu12-bindings==1.7.1.116

for requirement in tensorrt-cu12-bindings==10.3.0 tensorrt-cu13-bindings==11.4.0.106; do
    version=${requirement#*==}
    folder=$root/${version%%.*}
    # Both are called tensorrt_bindings, so each gets a folder that is not on the path.
    install --upgrade --target "$folder" "$requirement"
    # PyPI has no TensorRT libraries. Empty ones with the right names let the bindings import.
    nm --dynamic --undefined-only "$folder/tensorrt_bindings/tensorrt.so" |
        awk '$2 ~ /_INTERNAL$|^(get|init).*(Infer|Plugin|Onnx)/ { print "long " $2 "(void) { return 0; }" }' \
        > "$folder/placeholder.c"
    for library in nvinfer nvonnxparser nvinfer_plugin; do
        cc -shared -fPIC -o "$folder/lib$library.so.${version%%.*}" "$folder/placeholder.c"
    done
done
