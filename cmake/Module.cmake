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

  list(TRANSFORM module_USES PREPEND caffe_)
  target_link_libraries(${target} PUBLIC ${module_USES} ${module_PUBLIC} PRIVATE ${module_PRIVATE})
  set(MODULES ${MODULES} ${target} PARENT_SCOPE)
endfunction()
