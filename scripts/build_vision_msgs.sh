#!/usr/bin/env bash
# Usage: build_vision_msgs.sh VENV
#
# No wheel ships vision_msgs, so this runs ROS's own generators on the field lists beside it and
# installs the result in VENV. A test holds the type hash to the released package's.
set -euo pipefail

venv=$(realpath "${1:?usage: build_vision_msgs.sh VENV}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")/vision_msgs" "$work/source"

python_headers=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_headers=$("$venv/bin/python" -c 'import numpy; print(numpy.get_include())')
if [[ ! -f $python_headers/Python.h ]] || ! command -v "${CXX:-c++}" >/dev/null; then
    echo "Generating vision_msgs needs Python's headers and a C++ compiler." \
        "On Debian or Ubuntu: apt install python3-dev g++" >&2
    exit 1
fi

# The wheels' CMake files name the header folders of the machine that built them.
sed -i -E \
    -e "s#/opt/python/[^/]+/include/python[0-9.]+#$python_headers#g" \
    -e "s#/opt/python/[^;\"]+/numpy/_?core/include#$numpy_headers#g" \
    "$venv"/share/*/cmake/*rosidl_generator_pyExport.cmake

export PATH=$venv/bin:$PATH AMENT_PREFIX_PATH=$venv
echo "Generating vision_msgs"
{
    cmake -S "$work/source" -B "$work/build" -G Ninja -Wno-dev \
        -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release -DPython3_EXECUTABLE="$venv/bin/python" \
        -DCMAKE_PREFIX_PATH="$venv" -DCMAKE_INSTALL_PREFIX="$venv" &&
        cmake --build "$work/build" --target install
} >"$work/log" 2>&1 || {
    cat "$work/log" >&2
    exit 1
}
