find_package(GTest REQUIRED)
include(GoogleTest)

set(tools ${PROJECT_BINARY_DIR}/tools)
if(CMAKE_CROSSCOMPILING)  # the tests start each program through a script of its name
  file(GLOB programs RELATIVE ${tools} ${tools}/*)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  foreach(program caffe ${programs})
    file(CONFIGURE OUTPUT emulated/${program} @ONLY CONTENT "#!/bin/sh\nexec '@emulator@' '@tools@/@program@' \"$@\"\n")
    file(CHMOD ${CMAKE_CURRENT_BINARY_DIR}/emulated/${program} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
  set(tools ${CMAKE_CURRENT_BINARY_DIR}/emulated)
endif()

# Apart, so that the checkout's path does not keep ccache from sharing the other objects.
add_library(test_paths STATIC EXCLUDE_FROM_ALL support/paths.cpp)
target_include_directories(test_paths PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_paths PRIVATE CAFFE_SOURCE="${PROJECT_SOURCE_DIR}"
                                              CAFFE_TOOLS="${tools}")

add_library(test_basics STATIC EXCLUDE_FROM_ALL support/support.cpp)
target_link_libraries(test_basics PUBLIC caffe_data test_paths GTest::gmock_main)
target_compile_options(test_basics PUBLIC -O0)
add_library(test_support STATIC EXCLUDE_FROM_ALL support/test_net.cpp)
target_link_libraries(test_support PUBLIC caffe_runtime test_basics)

add_library(failing_disk SHARED EXCLUDE_FROM_ALL crash/failing_disk.cpp)
target_link_libraries(failing_disk PRIVATE ${CMAKE_DL_LIBS})

# Without clang's libFuzzer it cannot be linked, but it is still compiled and linted.
add_library(fuzzer_entry OBJECT EXCLUDE_FROM_ALL fuzz/fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC caffe_runtime caffe_importer test_paths)
if(SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzz/targets.cpp)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry -fsanitize=fuzzer)
endif()

function(add_test_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 20 BUILD_RPATH "$ORIGIN/../lib")
  add_dependencies(${name} caffe ${PLUGINS})
endfunction()

function(run_tests_of program)
  gtest_discover_tests(${program} ${ARGN} DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 900)
endfunction()

# These need few modules, so it takes little to build them again with sanitizers.
file(GLOB sources CONFIGURE_DEPENDS core/*_test.cpp format/*_test.cpp data/*_test.cpp)
add_executable(foundation_tests EXCLUDE_FROM_ALL ${sources})
target_link_libraries(foundation_tests PRIVATE test_basics)
run_tests_of(foundation_tests)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources EXCLUDE REGEX "/(core|format|data|mock_cuda|cudnn|guide)/[^/]*$")
add_test_program(tests ${sources} fuzz/targets.cpp)
target_link_libraries(tests PRIVATE caffe_convert caffe_importer)
set_source_files_properties(fuzz/targets.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(tests foundation_tests failing_disk fuzzer_entry)
run_tests_of(tests)

# The kernels, the planner and the layers, for a sanitized or emulated run that needs no programs.
if(SANITIZE OR CMAKE_CROSSCOMPILING)
  file(GLOB sources CONFIGURE_DEPENDS backend/*_test.cpp graph/*_test.cpp exec/*_test.cpp layers/*_test.cpp)
  if(CMAKE_CROSSCOMPILING)  # the planner is the same on any processor, and its tests are slow there
    list(FILTER sources EXCLUDE REGEX "/(graph|exec)/[^/]*$")
    list(APPEND sources runtime/golden_test.cpp)
  endif()
  add_executable(engine_tests EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(engine_tests PRIVATE test_support)
  set_target_properties(engine_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
  add_dependencies(engine_tests foundation_tests)
endif()
if(CMAKE_CROSSCOMPILING)
  gtest_discover_tests(engine_tests DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 3600 LABELS emulated)
endif()

add_subdirectory(guide)

# A user's program: it sees the public headers and the library, and nothing else of ours.
add_executable(released_client EXCLUDE_FROM_ALL released/0.1/client.cpp)
target_link_libraries(released_client PRIVATE caffe_library)
set_target_properties(released_client PROPERTIES CXX_STANDARD 17 UNITY_BUILD OFF)
add_dependencies(tests released_client)

# And one for BVLC Caffe, in the oldest C++ that the libraries' headers allow.
add_executable(classic_client EXCLUDE_FROM_ALL classic/client.cpp)
target_link_libraries(classic_client PRIVATE Caffe::classic)
target_compile_options(classic_client PRIVATE -O0)
set_target_properties(classic_client PROPERTIES CXX_STANDARD 11 UNITY_BUILD OFF)
add_dependencies(tests classic_client)

# pytest on a folder, in one of the environments that scripts/test.sh makes. The rest are variables.
function(add_pytest name environment folder)
  if(NOT TARGET _caffe)
    return()
  endif()
  set(python ${PROJECT_BINARY_DIR}/${environment}/bin/python)
  add_test(NAME ${name} COMMAND sh -c [[[ -x "$0" ] || exit 77; exec "$0" "$@"]] ${python} -B -m pytest
           -q -p no:cacheprovider --confcutdir ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;${ARGN}")
endfunction()

add_pytest(Python test-tools python)
add_pytest(Python/OldestLibraries oldest-python-tools python)
add_pytest(Manual test-tools manual)
add_pytest(Effects test-tools effects)
add_pytest(Released/Python test-tools released)
add_pytest(Classic test-tools classic)
add_pytest(Commands test-tools commands)
add_pytest(Importer test-tools importer)
add_pytest(Project test-tools project)

if(NOT HAVE_CUDA)
  add_test(NAME MockCuda COMMAND echo "skipped: ${NO_CUDA_REASON}")
  set_tests_properties(MockCuda PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

# The real cuDNN, as far as it works without a GPU.
add_test_program(cudnn_tests cudnn/engines_test.cpp)
target_link_libraries(cudnn_tests PRIVATE caffe_backend_cuda cuda_libraries)
run_tests_of(cudnn_tests)

add_pytest(KernelCode test-tools kernel_code CAFFE_CUDA_PLUGIN=$<TARGET_FILE:caffe_cuda>)

# The back end again, under its own file name, on mock CUDA.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
find_package(Boost REQUIRED COMPONENTS context)
file(GLOB mock CONFIGURE_DEPENDS mock_cuda/*.cpp)
list(FILTER mock EXCLUDE REGEX "_test.cpp$")
set(watched ${PROJECT_SOURCE_DIR}/src/backend/cuda/tuned_kernels.cu mock_cuda/planted_faults.cpp)
set_source_files_properties(${kernels} ${watched} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "-O1;-fno-strict-aliasing")
# The emulator has hooks of its own for the accesses that this reports.
if(NOT SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE ${watched} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=thread
               --param=tsan-instrument-func-entry-exit=0)
endif()
add_library(mock_cuda SHARED EXCLUDE_FROM_ALL ${mock} ${kernels})
target_include_directories(mock_cuda BEFORE PRIVATE mock_cuda .)
target_link_libraries(mock_cuda PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,caffe_backend_cuda>" Boost::context
                                PUBLIC cuda_headers)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME caffe_cuda LIBRARY_OUTPUT_DIRECTORY mock_cuda)
configure_file(mock_cuda/.clang-tidy CMakeFiles/mock_cuda.dir/.clang-tidy COPYONLY)  # for the merged sources

file(GLOB sources CONFIGURE_DEPENDS mock_cuda/*_test.cpp)
add_test_program(mock_cuda_tests ${sources})
target_link_libraries(mock_cuda_tests PRIVATE mock_cuda caffe_backend_cuda)
set_target_properties(mock_cuda_tests PROPERTIES BUILD_RPATH "")
run_tests_of(mock_cuda_tests)

# The suites that the GPU bundle runs on hardware. Winograd's shapes would only test the mock's cuDNN.
set(on_mock_cuda CAFFE_TEST_GPU=0 LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/mock_cuda)
add_pytest(MockCuda/Python test-tools python ${on_mock_cuda})
add_pytest(MockCuda/Bundle test-tools bundle ${on_mock_cuda} CAFFE_BUILD=${PROJECT_BINARY_DIR})
file(STRINGS gpu_suites.txt suites)
foreach(suite ${suites})
  add_test(NAME MockCuda/${suite} COMMAND tests --gtest_filter=${suite}.*:-*Winograd*)
  set_tests_properties(MockCuda/${suite} PROPERTIES TIMEOUT 900 ENVIRONMENT
                       "${on_mock_cuda}")
endforeach()
# Once more, with the emulator's checks, and with its threads in the other order.
add_test(NAME MockCuda/CheckedKernels COMMAND tests --gtest_filter=GpuKernels.*)
set_tests_properties(MockCuda/CheckedKernels PROPERTIES TIMEOUT 900 ENVIRONMENT
                     "${on_mock_cuda};MOCK_CUDA_CHECKS=1")
add_dependencies(tests cudnn_tests mock_cuda_tests)
