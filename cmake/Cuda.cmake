# Looks for CUDA and cuDNN. Sets HAVE_CUDA, or else NO_CUDA_REASON to a clause for the user.
set(HAVE_CUDA OFF)
if(CPU_ONLY)
  set(NO_CUDA_REASON "this is a CPU_ONLY build")
  return()
endif()

if(CUDA_DIR)
  if(NOT EXISTS ${CUDA_DIR}/bin/nvcc)
    message(FATAL_ERROR "CUDA_DIR is ${CUDA_DIR}, which has no bin/nvcc. Correct it, or set CPU_ONLY.")
  endif()
  set(CUDAToolkit_ROOT ${CUDA_DIR})
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  set(NO_CUDA_REASON "CUDA 12 or later was not found when this was built")
  return()
endif()

find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDNN_DIR}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9
             HINTS ${CUDNN_DIR}/lib ${CUDNN_DIR}/lib64 ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  set(NO_CUDA_REASON "cuDNN 9 was not found when this was built")
  message(WARNING "CUDA is installed, but cuDNN 9 was not found: building for the CPU only. "
                  "Set CUDNN_DIR, or CPU_ONLY.")
  return()
endif()

set(HAVE_CUDA ON)
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER} CACHE FILEPATH "The compiler behind nvcc")
# Code for Turing to Hopper, and PTX that the driver compiles for anything later.
if(NOT CUDA_ARCH)
  set(CUDA_ARCH 75-real 80-real 90)
endif()
set(CMAKE_CUDA_ARCHITECTURES ${CUDA_ARCH})
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

# Apart, because the tests' stand-in for a GPU takes the headers without the libraries.
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
add_library(cuda_libraries INTERFACE)
target_link_libraries(cuda_libraries INTERFACE CUDA::cudart CUDA::cublas ${CUDNN_LIBRARY})
