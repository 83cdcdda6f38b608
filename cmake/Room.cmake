# add_room(<folder> [USES <rooms>...] [PUBLIC <libraries>...] [PRIVATE <libraries>...])
#
# Makes the library caffe_<folder> from the sources under src/<folder>. Its include path holds
# links to its own folder and to those of the rooms it uses, so any other include fails to compile.
function(add_room folder)
  cmake_parse_arguments(PARSE_ARGV 1 room "" "" "USES;PUBLIC;PRIVATE")
  string(REPLACE "/" "_" name ${folder})
  set(target caffe_${name})
  set(source ${PROJECT_SOURCE_DIR}/src/${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source}/*.cpp)
  list(REMOVE_ITEM sources ${source}/main.cpp)
  add_library(${target} STATIC ${sources})

  set(door ${PROJECT_BINARY_DIR}/rooms/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${door}/${parent})
  file(CREATE_LINK ${source} ${door}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${door} ${PROJECT_SOURCE_DIR}/include)

  list(TRANSFORM room_USES PREPEND caffe_)
  target_link_libraries(${target} PUBLIC ${room_USES} ${room_PUBLIC} PRIVATE ${room_PRIVATE})
endfunction()
