# Lets a target include src/<folder> as "<folder>/...", through a link, and no other part of src/.
function(open_door target folder)
  string(REPLACE "/" "_" name ${folder})
  set(door ${PROJECT_BINARY_DIR}/rooms/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${door}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${door}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${door} ${PROJECT_SOURCE_DIR}/include)
endfunction()

# add_room(<folder> [USES <rooms>...] [PUBLIC <libraries>...] [PRIVATE <libraries>...])
#
# Makes the library caffe_<folder> from the sources under src/<folder>. It can include its own folder
# and those of the rooms it uses; any other include fails to compile.
function(add_room folder)
  cmake_parse_arguments(PARSE_ARGV 1 room "" "" "USES;PUBLIC;PRIVATE")
  string(REPLACE "/" "_" target caffe_${folder})
  set(source ${PROJECT_SOURCE_DIR}/src/${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source}/*.cpp)
  list(REMOVE_ITEM sources ${source}/main.cpp)
  add_library(${target} STATIC ${sources})
  open_door(${target} ${folder})

  list(TRANSFORM room_USES PREPEND caffe_)
  target_link_libraries(${target} PUBLIC ${room_USES} ${room_PUBLIC} PRIVATE ${room_PRIVATE})
  set(ROOMS ${ROOMS} ${target} PARENT_SCOPE)
endfunction()
