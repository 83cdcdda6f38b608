# Lets a target include src/<folder> as "<folder>/...", through a link, and no other part of src/.
function(add_include_path target folder)
  string(REPLACE "/" "_" name ${folder})
  set(path ${PROJECT_BINARY_DIR}/include_paths/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${path}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${path}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${path} ${PROJECT_SOURCE_DIR}/include)
endfunction()

# add_module(<folder> [USES <modules>...] [PUBLIC <libraries>...] [PRIVATE <libraries>...])
#
# Makes the library caffe_<folder> from the sources under src/<folder>. It can include its own folder
# and those of the modules it uses; any other include fails to compile.
function(add_module folder)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;PUBLIC;PRIVATE")
  string(REPLACE "/" "_" target caffe_${folder})
  set(source ${PROJECT_SOURCE_DIR}/src/${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source}/*.cpp)
  list(REMOVE_ITEM sources ${source}/main.cpp)
  add_library(${target} STATIC ${sources})
  add_include_path(${target} ${folder})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

  # Sanitized code is slow to optimize, and only the kernels and the fuzzer would repay that.
  if(SANITIZE AND NOT SANITIZE MATCHES fuzzer AND NOT folder MATCHES backend)
    target_compile_options(${target} PRIVATE -O0)
  endif()

  list(TRANSFORM module_USES PREPEND caffe_)
  target_link_libraries(${target} PUBLIC ${module_USES} ${module_PUBLIC} PRIVATE ${module_PRIVATE})
  set(MODULES ${MODULES} ${target} PARENT_SCOPE)
endfunction()

# Limits a shared library's exports to those of the linker version script cmake/<script>.map.
function(limit_exports target script)
  set(file ${PROJECT_SOURCE_DIR}/cmake/${script}.map)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${file}" LINKER:-Bsymbolic-functions)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${file})
endfunction()

# add_shared_library(<target> <name> <static library>)
#
# Makes lib/lib<name>.so from all of the static library, and what that needs of its dependencies.
# It looks for our other shared libraries beside itself.
function(add_shared_library target name contents)
  add_library(${target} SHARED $<TARGET_OBJECTS:${contents}>)
  target_link_libraries(${target} PRIVATE ${contents})
  if(NOT SANITIZE)  # clang leaves a sanitizer's own symbols for the program to define
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)
endfunction()
