#!/usr/bin/env bash
# Usage: build_messages.sh VENV FOLDER...
#
# No wheel ships vision_msgs or the autopilots' messages. This runs ROS's own generators on the
# .msg files in each FOLDER, and installs the result in VENV as a package of the folder's name.
# Tests hold the type hashes to the released packages'.
set -euo pipefail

venv=$(realpath "${1:?usage: build_messages.sh VENV FOLDER...}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python_headers=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_headers=$("$venv/bin/python" -c 'import numpy; print(numpy.get_include())')
if [[ ! -f $python_headers/Python.h ]] || ! command -v "${CXX:-c++}" >/dev/null; then
    echo "Generating messages needs Python's headers and a C++ compiler." \
        "On Debian or Ubuntu: apt install python3-dev g++" >&2
    exit 1
fi

# The wheels' CMake files name the header folders of the machine that built them.
sed -i -E \
    -e "s#/opt/python/[^/]+/include/python[0-9.]+#$python_headers#g" \
    -e "s#/opt/python/[^;\"]+/numpy/_?core/include#$numpy_headers#g" \
    "$venv"/share/*/cmake/*rosidl_generator_pyExport.cmake

export PATH=$venv/bin:$PATH AMENT_PREFIX_PATH=$venv
for folder in "${@:2}"; do
    package=$(basename "$folder")
    source=$work/$package
    echo "Generating $package"
    mkdir -p "$source/msg"
    cp "$folder"/*.msg "$source/msg"
    for file in CMakeLists.txt package.xml; do
        sed "s/PACKAGE/$package/g" "$(dirname "$0")/messages/$file" >"$source/$file"
    done
    {
        cmake -S "$source" -B "$source/build" -G Ninja -Wno-dev \
            -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release -DPython3_EXECUTABLE="$venv/bin/python" \
            -DCMAKE_PREFIX_PATH="$venv" -DCMAKE_INSTALL_PREFIX="$venv" &&
            cmake --build "$source/build" --target install
    } >"$work/log" 2>&1 || {
        cat "$work/log" >&2
        exit 1
    }
done
