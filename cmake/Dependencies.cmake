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

# A library that ships no usable CMake package, as the target `deps::<name>` if it is there. Its
# header is looked for beside it, since another release may be installed elsewhere.
function(look_for_plain_library name header)
  find_library(${name}_LIBRARY ${name} PATH_SUFFIXES hdf5/serial)
  string(REGEX REPLACE "(.*)/lib(64)?/.*" "\\1" prefix "${${name}_LIBRARY}")
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${prefix}/include NO_CMAKE_PATH
            PATH_SUFFIXES opencv5 opencv4 hdf5/serial)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    set(${name}_FOUND ON PARENT_SCOPE)
    add_library(deps::${name} UNKNOWN IMPORTED)
    set_target_properties(deps::${name} PROPERTIES
      IMPORTED_LOCATION ${${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()

macro(find_plain_library name header package)
  look_for_plain_library(${name} ${header})
  account_for(lib${name} ${package} ${name}_FOUND)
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
# Since release 22, only its own package knows what it links with. Debian 12 has just CMake's module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE QUIET)
endif()
account_for(libprotobuf libprotobuf-dev Protobuf_FOUND)
if(TARGET protobuf::protoc)
  set(protoc_FOUND ON)
endif()
account_for(protoc protobuf-compiler protoc_FOUND)
find_library_package(libgflags libgflags-dev gflags)
find_library_package(libglog libgoogle-glog-dev glog 0.6)
find_library_package(libhwy libhwy-dev hwy 1.0)
find_library_package(nlohmann-json nlohmann-json3-dev nlohmann_json 3.9)
find_library_package(libjpeg libjpeg-dev JPEG)
find_library_package(libpng libpng-dev PNG)
find_library_package(libexpat libexpat1-dev EXPAT)
find_plain_library(yaml-cpp yaml-cpp/yaml.h libyaml-cpp-dev)
find_library_package(libz zlib1g-dev ZLIB)

# These are built if they can be, but a wheel is nothing without its module.
if(USE_IMGCODECS)
  look_for_plain_library(opencv_imgcodecs opencv2/imgcodecs.hpp)
  if(NOT opencv_imgcodecs_FOUND)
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
