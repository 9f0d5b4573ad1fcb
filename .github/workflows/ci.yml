name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          # The first is JetPack 6's. The last becomes python3.
          python-version: |
            3.10
            3.11
      - name: Make room for PyTorch and TensorRT
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Demo, lint and tests
        run: sudo env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" CI=true bash .ci/run

  # What the ROS wheels cannot show: rosdep, Humble, and `ros2 launch`.
  ros:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {distro: humble, constraints: jetpack6}
          - {distro: jazzy, constraints: jetpack7}
    container: ros:${{ matrix.distro }}-ros-base
    env:
      PIP_BREAK_SYSTEM_PACKAGES: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Resolve and install package.xml's keys
        run: |
          apt-get update -qq
          apt-get install -qq python3-pip
          rosdep update --rosdistro ${{ matrix.distro }}
          rosdep install -y --from-paths . --rosdistro ${{ matrix.distro }}
      - name: Install as on a Jetson, with a CPU backend
        run: |
          python3 -m pip install --user --upgrade pip
          python3 -m pip install --user -c requirements/${{ matrix.constraints }}.txt . \
            hypothesis 'pytest>=7'
          python3 -m pip install --user --no-deps onnxruntime==1.19.2
      - name: Launch
        shell: bash
        run: |
          source /opt/ros/${{ matrix.distro }}/setup.bash
          PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest test/test_install.py -k launch_files
