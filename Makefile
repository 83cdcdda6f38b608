# A thin front for CMake, in Caffe's manner. The settings are in Makefile.config.example.
-include Makefile.config

BUILD_DIR ?= build
USE_IMGCODECS ?= 1
USE_HDF5 ?= 1
USE_NCCL ?= 1
USE_MPI ?= 1
BUILD_PYTHON ?= 1
PYTHON_BIN ?= python3
JOBS ?= $(shell nproc)

# 1 or ON switches a setting on; anything else, or nothing, switches it off.
switch = $(if $(filter 1 ON,$($(1))),ON,OFF)

CONFIGURE := cmake -S . -B "$(BUILD_DIR)" --log-level=WARNING \
  -DCMAKE_BUILD_TYPE=$(if $(filter 1 ON,$(DEBUG)),Debug,Release) \
  -DCPU_ONLY=$(call switch,CPU_ONLY) \
  -DUSE_IMGCODECS=$(call switch,USE_IMGCODECS) \
  -DUSE_HDF5=$(call switch,USE_HDF5) \
  -DUSE_NCCL=$(call switch,USE_NCCL) -DUSE_MPI=$(call switch,USE_MPI) \
  -DBUILD_PYTHON=$(call switch,BUILD_PYTHON) \
  -DPython_EXECUTABLE="$(shell $(PYTHON_BIN) -c 'import sys; print(sys.executable)' 2>/dev/null)" \
  -DWARNINGS_AS_ERRORS=$(call switch,WARNINGS_AS_ERRORS) \
  -DSANITIZE="$(SANITIZE)" \
  -DCUDA_DIR="$(CUDA_DIR)" -DCUDNN_DIR="$(CUDNN_DIR)" -DCUDA_ARCH="$(CUDA_ARCH)" \
  -DCMAKE_PREFIX_PATH="$(PREFIX_PATH)" \
  $(if $(CUSTOM_CXX),-DCMAKE_CXX_COMPILER="$(CUSTOM_CXX)") \
  $(if $(wildcard $(BUILD_DIR)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))

.PHONY: all pycaffe test test-target runtest configure clean
.NOTPARALLEL:

all: configure
	cmake --build "$(BUILD_DIR)" --parallel $(JOBS)

pycaffe: all

test: CONFIGURE += -DBUILD_TESTING=ON
test: all
	cmake --build "$(BUILD_DIR)" --parallel $(JOBS) --target tests

# One CMake target of the tests, and nothing else.
test-target: CONFIGURE += -DBUILD_TESTING=ON
test-target: configure
	cmake --build "$(BUILD_DIR)" --parallel $(JOBS) --target $(TARGET)

runtest: test
	ctest --test-dir "$(BUILD_DIR)" --parallel $(JOBS) --output-on-failure

configure:
	@$(CONFIGURE)

clean:
	if [ -f "$(BUILD_DIR)/CMakeCache.txt" ]; then rm -r "$(BUILD_DIR)"; fi
