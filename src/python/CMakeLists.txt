# The package is put together in build/python/caffe: links to the sources, the native module, and
# what protoc generates.
set(package ${PROJECT_BINARY_DIR}/python/caffe)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# Importing the package must define no flags, so of the command line it takes only the log's format.
# `python -m caffe` loads the rest, through caffe::run_program.
pybind11_add_module(_caffe MODULE NO_EXTRAS ${sources} ../cli/console.cpp)
set_source_files_properties(../cli/console.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
list(REMOVE_ITEM MODULES caffe_cli caffe_backend_cuda)
target_link_libraries(_caffe PRIVATE ${MODULES})
limit_exports(_caffe plugin)
add_dependencies(_caffe caffe_cli_library)
add_include_path(_caffe cli)
add_include_path(_caffe python)
target_compile_definitions(_caffe PRIVATE CAFFE_VERSION="${PROJECT_VERSION}")
set_target_properties(_caffe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                        BUILD_RPATH "$ORIGIN/../../lib" INSTALL_RPATH "$ORIGIN/lib")

file(MAKE_DIRECTORY ${package}/proto)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/caffe
     caffe/*.py caffe/*.pyi caffe/py.typed)
foreach(file ${files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/caffe/${file} ${package}/${file} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT ${package}/system_packages.txt CONTENT "${DEBIAN_PACKAGES}")

set(generated ${package}/proto/caffe_pb2.py ${package}/proto/caffe_pb2.pyi)
add_custom_command(OUTPUT ${generated} DEPENDS ${PROJECT_SOURCE_DIR}/proto/caffe.proto VERBATIM
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --python_out ${package}/proto
          --pyi_out ${package}/proto caffe.proto)
add_custom_target(python_schema ALL DEPENDS ${generated})
add_dependencies(_caffe python_schema)

# What a wheel holds besides the sources. `cmake --install` leaves it out.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _caffe LIBRARY DESTINATION caffe ${in_wheel})
install(TARGETS caffe_cli_library caffe_proto_library ${PLUGINS}
        LIBRARY DESTINATION caffe/lib ${in_wheel} NAMELINK_SKIP)
install(FILES ${generated} DESTINATION caffe/proto ${in_wheel})
install(FILES ${package}/system_packages.txt DESTINATION caffe ${in_wheel})
