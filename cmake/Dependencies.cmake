# Finds a library that ships no usable CMake package, as the target `deps::<name>`.
function(find_plain_library name header package)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES opencv4 hdf5/serial)
  find_library(${name}_LIBRARY ${name} PATH_SUFFIXES hdf5/serial)
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "lib${name} was not found. On Debian it is in ${package}; "
                        "scripts/install_dependencies.sh installs everything.")
  endif()
  add_library(deps::${name} UNKNOWN IMPORTED)
  set_target_properties(deps::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

find_plain_library(lmdb lmdb.h liblmdb-dev)
# The packages of these two demand OpenCL's headers and every OpenCV module.
find_plain_library(dnnl oneapi/dnnl/dnnl.hpp libdnnl-dev)
find_plain_library(opencv_core opencv2/core.hpp libopencv-core-dev)
find_plain_library(opencv_imgproc opencv2/imgproc.hpp libopencv-imgproc-dev)
find_plain_library(onnx onnx/checker.h libonnx-dev)
find_plain_library(onnx_proto onnx/onnx_pb.h libonnx-dev)
if(USE_HDF5)
  find_plain_library(hdf5 hdf5.h libhdf5-dev)
  find_plain_library(hdf5_hl hdf5_hl.h libhdf5-dev)
endif()
if(USE_IMGCODECS)
  find_plain_library(opencv_imgcodecs opencv2/imgcodecs.hpp libopencv-imgcodecs-dev)
endif()

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Protobuf REQUIRED)
find_package(gflags REQUIRED)
find_package(glog 0.6 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
