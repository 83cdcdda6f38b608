# Finds the libraries, and names all that are missing at once, with the command that installs them.
set(missing_libraries "")
set(missing_packages "")
set(DEBIAN_PACKAGES "")  # a line for each library, for the Python package's own such message

macro(account_for library package found)
  string(APPEND DEBIAN_PACKAGES "${library} ${package}\n")
  if(NOT ${found})
    list(APPEND missing_libraries ${library})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

# A library that ships no usable CMake package, as the target `deps::<name>`.
macro(find_plain_library name header package)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES opencv4 hdf5/serial)
  find_library(${name}_LIBRARY ${name} PATH_SUFFIXES hdf5/serial)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    set(${name}_FOUND ON)
  endif()
  account_for(lib${name} ${package} ${name}_FOUND)
  add_library(deps::${name} UNKNOWN IMPORTED)
  set_target_properties(deps::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endmacro()

# A library that is only headers, as the target `deps::<name>`.
macro(find_header_library name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  account_for(${name} ${package} ${name}_INCLUDE_DIR)
  add_library(deps::${name} INTERFACE IMPORTED)
  set_target_properties(deps::${name} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endmacro()

# The rest of the arguments are find_package's.
macro(find_library_package library package name)
  find_package(${name} ${ARGN} QUIET)
  account_for(${library} ${package} ${name}_FOUND)
endmacro()

find_plain_library(lmdb lmdb.h liblmdb-dev)
# OpenCV's own package demands every one of its modules.
find_plain_library(opencv_core opencv2/core.hpp libopencv-core-dev)
find_plain_library(opencv_imgproc opencv2/imgproc.hpp libopencv-imgproc-dev)
find_plain_library(onnx onnx/checker.h libonnx-dev)
find_plain_library(onnx_proto onnx/onnx_pb.h libonnx-dev)
if(USE_HDF5)
  find_plain_library(hdf5 hdf5.h libhdf5-dev)
  find_plain_library(hdf5_hl hdf5_hl.h libhdf5-dev)
endif()

find_header_library(boost boost/multi_index_container.hpp libboost-dev)
find_header_library(rapidjson rapidjson/encodedstream.h rapidjson-dev)

find_package(Threads REQUIRED)
find_library_package(libtbb libtbb-dev TBB 2021.6)
find_library_package(libprotobuf libprotobuf-dev Protobuf)
account_for(protoc protobuf-compiler Protobuf_PROTOC_EXECUTABLE)
find_library_package(libgflags libgflags-dev gflags)
find_library_package(libglog libgoogle-glog-dev glog 0.6)
find_library_package(libhwy libhwy-dev hwy 1.0)
find_library_package(nlohmann-json nlohmann-json3-dev nlohmann_json 3.9)
find_library_package(libjpeg libjpeg-dev JPEG)
find_library_package(libpng libpng-dev PNG)
find_library_package(libexpat libexpat1-dev EXPAT)
find_library_package(libz zlib1g-dev ZLIB)

# These are built if they can be, but a wheel is nothing without its module.
if(USE_IMGCODECS)
  find_path(opencv_imgcodecs_INCLUDE_DIR opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4)
  find_library(opencv_imgcodecs_LIBRARY opencv_imgcodecs)
  if(opencv_imgcodecs_INCLUDE_DIR AND opencv_imgcodecs_LIBRARY)
    set(HAVE_IMGCODECS ON)
  else()
    message(WARNING "Only PNG and JPEG will be read. For other formats, install libopencv-imgcodecs-dev.")
  endif()
endif()
if(USE_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX QUIET)
endif()
if(BUILD_PYTHON)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module QUIET)
  if(Python_FOUND)
    find_package(pybind11 2.10 CONFIG QUIET)
  endif()
  if(SKBUILD)
    account_for(Python.h python3-dev pybind11_FOUND)
  endif()
endif()

if(missing_libraries)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_libraries ", " missing_libraries)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Missing: ${missing_libraries}. On Debian or Ubuntu, run\n"
                      "  sudo apt-get install ${missing_packages}")
endif()
