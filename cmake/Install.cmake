# `cmake --install`, and the .deb files of `cpack`. The plugins are packages of their own, so that the
# main one depends on none of their libraries.
include(CMakePackageConfigHelpers)

set(main COMPONENT main)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Caffe)
install(TARGETS caffe_library EXPORT Caffe LIBRARY ${main})
install(TARGETS caffe_cli_library caffe_proto_library LIBRARY ${main})
install(TARGETS caffe RUNTIME ${main})
install(DIRECTORY ${PROJECT_BINARY_DIR}/tools/ TYPE BIN ${main} REGEX "/caffe$" EXCLUDE)
install(DIRECTORY include/caffe include/caffe-classic TYPE INCLUDE ${main} PATTERN .clang-tidy EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/src/caffe.pb.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/caffe-classic/caffe/proto ${main})
install(DIRECTORY models DESTINATION ${CMAKE_INSTALL_DATADIR}/caffe-doppio ${main} USE_SOURCE_PERMISSIONS
        FILES_MATCHING PATTERN *.prototxt PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/caffe-doppio ${main})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/caffe-doppio ${main})

install(EXPORT Caffe NAMESPACE Caffe:: FILE CaffeTargets.cmake DESTINATION ${package_folder} ${main})
configure_package_config_file(cmake/CaffeConfig.cmake.in package/CaffeConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(CaffeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/CaffeConfig.cmake ${PROJECT_BINARY_DIR}/CaffeConfigVersion.cmake
              cmake/Classic.cmake DESTINATION ${package_folder} ${main})

if(NOT CMAKE_CROSSCOMPILING AND NOT SANITIZE)
  add_custom_command(OUTPUT caffe.bash COMMAND caffe completion > caffe.bash DEPENDS caffe)
  add_custom_target(completion ALL DEPENDS caffe.bash)
  install(FILES ${PROJECT_BINARY_DIR}/caffe.bash RENAME caffe
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions ${main})
endif()

set(CPACK_COMPONENTS_ALL main)
foreach(plugin cuda imgcodecs mpi)
  if(TARGET caffe_${plugin})
    install(TARGETS caffe_${plugin} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${plugin})
    list(APPEND CPACK_COMPONENTS_ALL ${plugin})
    string(TOUPPER ${plugin} name)
    set(CPACK_DEBIAN_${name}_PACKAGE_DEPENDS "caffe-doppio (= ${PROJECT_VERSION})")
    set(CPACK_DEBIAN_${name}_DESCRIPTION "The plugin for ${name}.")
  endif()
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME caffe-doppio)
set(CPACK_PACKAGE_CONTACT "The Doppio project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Caffe's files, flags and logs on a new engine")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME caffe-doppio)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The tools, the library with its headers and CMake package, and models.")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONFLICTS "caffe, caffe-tools-cpu, libcaffe-dev, libcaffe-cpu-dev")
if(TARGET caffe_imgcodecs)
  set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS caffe-doppio-imgcodecs)
endif()
set(CPACK_DEBIAN_MPI_PACKAGE_RECOMMENDS openmpi-bin)
include(CPack)
