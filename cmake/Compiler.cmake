if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # the modules end up in shared libraries
set(CMAKE_UNITY_BUILD_BATCH_SIZE 48)

# Only kernels repay the compiler's full effort, and their module asks for it.
string(REPLACE "-O3" "-O1" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Arguments of operations are aggregates whose trailing fields default to "absent".
set(options -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND options -Wno-subobject-linkage)  # it takes the merged sources for headers
endif()
if(WARNINGS_AS_ERRORS)
  list(APPEND options -Werror)
endif()
# CI has time for only some of the checks. UBSan's checks of pointers add a third to the build, and
# ASan finds most of what they would. The kernels have one source for all instruction sets.
if(SANITIZE STREQUAL quick)
  string(JOIN , SANITIZE address shift integer-divide-by-zero signed-integer-overflow bounds vla-bound
         alignment bool enum builtin nonnull-attribute return unreachable)
  set(OMITTED_TARGETS |HWY_SSE4|HWY_AVX3)
endif()
if(SANITIZE)
  list(APPEND options -fsanitize=${SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${options}>")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()
