# Everything installs into $(VENV). Nothing here needs root or a ROS install.
PYTHON ?= python3
VENV ?= .venv
DEMO_OUT ?= runs/demo
JETPACK_PYTHON ?= python3.10
# A command to run the tests and the demo under, such as scripts/loopback_only.sh.
WRAPPER ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --use-pep517 $(CONSTRAINTS)
JETPACK := $(VENV)-jetpack

# A ROS install that the shell has sourced must not mix with the one in $(VENV).
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH PYTHONPATH RMW_IMPLEMENTATION
ifneq ($(findstring /opt/ros/,$(LD_LIBRARY_PATH)),)
unexport LD_LIBRARY_PATH
endif

.PHONY: help setup demo test test-jetpack lint docs

help:
	@echo "make demo          fly a rendered line through the real node to a report; PHOTOS=dir takes photos"
	@echo "make setup         install everything, PyTorch included, into $(VENV)"
	@echo "make test          run the tests; ARGS='-k node' goes to pytest"
	@echo "make test-jetpack  test the vehicle side on JetPack 6's Python, numpy and OpenCV"
	@echo "make lint          run ruff, mypy and import-linter"
	@echo "make docs          regenerate docs/parameters.md"

setup: $(VENV)/.everything

demo: $(VENV)/.vehicle
	$(WRAPPER) $(BIN)/python -m insulator_detector.ros.demo --out "$(DEMO_OUT)" \
		$(if $(PHOTOS),--photos "$(PHOTOS)") $(if $(MODEL),--model "$(MODEL)")

test: setup
	$(WRAPPER) $(BIN)/python -m pytest $(ARGS)

test-jetpack:
	$(MAKE) $(JETPACK)/.jetpack VENV=$(JETPACK) PYTHON=$(JETPACK_PYTHON) \
		CONSTRAINTS="-c requirements/jetpack6.txt"
	$(WRAPPER) $(JETPACK)/bin/python -m pytest --ignore=test/offline $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.vehicle
	$(BIN)/python -m insulator_detector.pipeline.reference docs/parameters.md

$(VENV)/.ros: requirements/ros-wheels.txt scripts/build_messages.sh $(wildcard scripts/messages/vision_msgs/*)
	@test "$$(uname -sm)" = "Linux x86_64" || \
		{ echo "ROS 2 wheels exist for x86_64 Linux only. On a Jetson, follow docs/jetson.md."; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP) -r requirements/ros-wheels.txt
	scripts/build_messages.sh $(VENV) scripts/messages/vision_msgs
	@touch $@

$(VENV)/.vehicle: $(VENV)/.ros setup.py
	$(PIP) --editable ".[cpu]"
	@touch $@

# Only the tests need these, to speak as each autopilot does.
$(VENV)/.autopilots: $(VENV)/.ros $(wildcard insulator_detector/autopilots/messages/*/*.msg)
	scripts/build_messages.sh $(VENV) insulator_detector/autopilots/messages/*/
	@touch $@

$(VENV)/.everything: $(VENV)/.vehicle $(VENV)/.autopilots
	@echo "Installing PyTorch and the test tools: several GB, some minutes"
	$(PIP) --editable ".[cpu,mavlink,offline,tensorrt,test,lint]"
	@touch $@

$(VENV)/.jetpack: $(VENV)/.autopilots setup.py requirements/jetpack6.txt
	$(PIP) --editable ".[mavlink,tensorrt,test]" opencv-python-headless openvino
	@# It asks for numpy 1.21.6, one patch release above JetPack's, and runs on either.
	$(PIP) --no-deps onnxruntime==1.19.2
	@touch $@
