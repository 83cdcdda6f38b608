# Follows "Adding a layer" in docs/contributing.md: takes the file, the registry row and the test
# from its three C++ blocks, and builds the caffe program and that test with them.
set(guide ${PROJECT_SOURCE_DIR}/docs/contributing.md)
set(registry ${PROJECT_SOURCE_DIR}/src/layers/layer_types.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guide} ${registry})

file(READ ${guide} text)
if(NOT text MATCHES "```cpp\n([^`]*)```.*```cpp\n([^`]*)```.*```cpp\n([^`]*)```")
  message(FATAL_ERROR "${guide} must have three C++ blocks: a layer, its row and its test.")
endif()
set(layer "${CMAKE_MATCH_1}")
set(row "${CMAKE_MATCH_2}")
set(test "${CMAKE_MATCH_3}")
file(READ ${registry} table)
string(REPLACE "kLayerTypes[] = {\n" "kLayerTypes[] = {\n${row}" table "${table}")
file(CONFIGURE OUTPUT layer.cpp CONTENT "@layer@" @ONLY)
file(CONFIGURE OUTPUT layer_types.cpp CONTENT "@table@" @ONLY)
file(CONFIGURE OUTPUT guide_test.inc CONTENT "@test@" @ONLY)

# The linker finds the table here first, and so leaves the one in caffe_layers alone.
add_library(guide_layer OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/layer.cpp
                                                ${CMAKE_CURRENT_BINARY_DIR}/layer_types.cpp)
target_link_libraries(guide_layer PUBLIC caffe_layers)

add_executable(guide_caffe EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
target_link_libraries(guide_caffe PRIVATE guide_layer caffe_cli)
set_target_properties(guide_layer guide_caffe PROPERTIES UNITY_BUILD OFF)

add_test_program(guide_tests new_loss_test.cpp)
target_link_libraries(guide_tests PRIVATE guide_layer)
target_include_directories(guide_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(guide_tests guide_caffe)
add_dependencies(tests guide_tests)
run_tests_of(guide_tests)
