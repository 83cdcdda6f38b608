add_library(caffe_proto STATIC ${PROJECT_SOURCE_DIR}/proto/caffe.proto)
protobuf_generate(TARGET caffe_proto APPEND_PATH)
target_include_directories(caffe_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(caffe_proto PUBLIC protobuf::libprotobuf)
target_compile_options(caffe_proto PRIVATE -w -O0)  # descriptors and accessors only

# Protocol Buffers aborts if a schema is registered twice, and one process may load several of our
# libraries. So they share one copy of the generated code. Test programs link their own.
add_shared_library(caffe_proto_library caffe_proto caffe_proto)
target_link_options(caffe_proto_library PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(caffe_proto_library SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(caffe_proto_library INTERFACE protobuf::libprotobuf)
set(schema $<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,caffe_proto,caffe_proto_library>)

add_module(core PUBLIC glog::glog deps::boost PRIVATE ${CMAKE_DL_LIBS})
add_module(ops USES core)
add_module(backend/cpu USES ops PUBLIC hwy::hwy PRIVATE TBB::tbb)
add_module(format USES core PRIVATE ${schema} ZLIB::ZLIB deps::opencv_core deps::rapidjson
         deps::yaml-cpp)
add_module(data USES format PUBLIC deps::opencv_core deps::opencv_imgproc
         PRIVATE deps::lmdb JPEG::JPEG PNG::PNG EXPAT::EXPAT nlohmann_json::nlohmann_json Threads::Threads)
add_module(dataset USES data)
add_module(report USES core)
add_module(layers USES ops data)
add_module(graph USES layers)
add_module(exec USES graph)
add_module(transform USES layers)
add_module(solver USES exec transform)
add_module(judge USES solver report PRIVATE nlohmann_json::nlohmann_json)
add_module(profile USES judge PRIVATE nlohmann_json::nlohmann_json)
add_module(compress USES solver transform report)
add_module(check USES compress judge)
add_module(predict USES exec transform dataset)
add_module(convert USES exec transform PRIVATE deps::onnx deps::onnx_proto protobuf::libprotobuf)
add_module(importer USES exec PRIVATE deps::onnx_proto protobuf::libprotobuf)
add_module(project USES judge dataset)
add_module(demo USES data)
add_module(parallel USES core)
add_module(runtime USES compress profile parallel backend_cpu)
add_module(cli USES runtime check predict convert importer project demo PRIVATE gflags)

target_compile_definitions(caffe_cli PRIVATE CAFFE_VERSION="${PROJECT_VERSION}")

target_compile_definitions(caffe_runtime PRIVATE CAFFE_NO_GPU_PLUGIN="${NO_CUDA_REASON}")

if(SANITIZE)
  set(with_sanitizers " with sanitizers")
endif()
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/stamp/build_stamp.hpp)
add_custom_target(stamp BYPRODUCTS ${stamp} VERBATIM COMMAND ${CMAKE_COMMAND}
  -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${stamp} -DVERSION=${PROJECT_VERSION}
  "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  "-DOPTIMIZATION=$<CONFIG>${with_sanitizers}"
  "-DOPTIONS=CUDA=${HAVE_CUDA} USE_HDF5=${USE_HDF5} USE_IMGCODECS=${USE_IMGCODECS} CXXFLAGS=${CMAKE_CXX_FLAGS}"
  -P ${PROJECT_SOURCE_DIR}/cmake/Stamp.cmake)
add_dependencies(caffe_runtime stamp)
set_source_files_properties(runtime/build_facts.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/stamp)

# `caffe demo` carries its model within it, and so needs no installed files.
set(scenes ${PROJECT_SOURCE_DIR}/models/scenes)
file(READ ${scenes}/solver.prototxt demo_solver)
file(READ ${scenes}/train_val.prototxt demo_net)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scenes}/solver.prototxt ${scenes}/train_val.prototxt)
file(CONFIGURE OUTPUT demo/demo_model.hpp @ONLY CONTENT [[
constexpr const char* kDemoSolver = R"file(@demo_solver@)file";
constexpr const char* kDemoNet = R"file(@demo_net@)file";
]])
target_include_directories(caffe_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/demo)

# The table must see only the declaration of `create`, which each layer's file instantiates.
set_source_files_properties(layers/layer_types.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Boost.Math, MultiIndex and JSON are slow to compile, so they stay out of the sources that change often.
set_source_files_properties(profile/statistics.cpp exec/planner.cpp data/annotations/json.cpp
                            data/detection_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set_source_files_properties(data/resample.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

foreach(module convert importer)
  target_compile_definitions(caffe_${module} PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
endforeach()

if(USE_HDF5)
  target_compile_definitions(caffe_format PRIVATE CAFFE_USE_HDF5)
  target_link_libraries(caffe_format PRIVATE deps::hdf5_hl deps::hdf5)
endif()

# Highway includes each kernel's file again for every instruction set, so they cannot be merged.
get_target_property(sources caffe_backend_cpu SOURCES)
foreach(source ${sources})
  file(STRINGS ${source} repeated REGEX foreach_target.h)
  if(repeated)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()
set_target_properties(caffe_proto PROPERTIES UNITY_BUILD OFF)
# Kernels keep vectors in arrays, which those of run-time length (SVE, RISC-V) do not allow.
# The other omissions only save build time.
target_compile_definitions(caffe_backend_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV${OMITTED_TARGETS})")
target_compile_options(caffe_backend_cpu PRIVATE -fno-math-errno -fno-trapping-math -fopenmp-simd)
set_source_files_properties(backend/cpu/overlaps.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# On x86, GCC interleaves independent chains of instructions only when told to.
set_source_files_properties(backend/cpu/elementwise.cpp backend/cpu/curves.cpp PROPERTIES
                            COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")
# Sanitized, the unrolled kernels are slow to compile: two thirds of that goes to checks of pointers
# and scopes, while ASan finds a bad access without them.
if(NOT SANITIZE)
  target_compile_options(caffe_backend_cpu PRIVATE $<$<CONFIG:Release>:-O3>)
elseif(SANITIZE MATCHES address)
  target_compile_options(caffe_backend_cpu PRIVATE -fno-sanitize-address-use-after-scope
                         -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr)
  # ASan hides from GCC that a stencil loads each value before it uses it.
  set_source_files_properties(backend/cpu/depthwise/backward.cpp PROPERTIES COMPILE_OPTIONS
                              "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")
endif()

# The library for users' programs. It defines no flags, and exports only the API of include/caffe.
add_shared_library(caffe_library caffe-doppio caffe_runtime)
limit_exports(caffe_library api)
target_include_directories(caffe_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(caffe_library INTERFACE cxx_std_17)
set_target_properties(caffe_library PROPERTIES EXPORT_NAME caffe)
add_library(Caffe::caffe ALIAS caffe_library)

# Old programs include the generated header as caffe/proto/caffe.pb.h.
set(classic_schema ${PROJECT_BINARY_DIR}/include_paths/classic)
file(MAKE_DIRECTORY ${classic_schema}/caffe/proto)
file(CREATE_LINK ${CMAKE_CURRENT_BINARY_DIR}/caffe.pb.h ${classic_schema}/caffe/proto/caffe.pb.h SYMBOLIC)
include(${PROJECT_SOURCE_DIR}/cmake/Classic.cmake)
add_classic_target(${classic_schema} caffe_proto_library ${HAVE_CUDA})
# Through a target of this build, so that the headers are not the system's, and get its warnings.
add_library(classic_headers INTERFACE)
target_include_directories(classic_headers INTERFACE ${PROJECT_SOURCE_DIR}/include/caffe-classic)
target_link_libraries(Caffe::classic INTERFACE classic_headers)

# The command line, which the program links and caffe::run_program loads. It uses the engine's
# internals, and so holds its own copy of the modules.
add_shared_library(caffe_cli_library caffe_cli caffe_cli)
limit_exports(caffe_cli_library plugin)

# Libraries outside the system's folders, as CUDA's often are, stay where they were found.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

if(opencv_imgcodecs_FOUND)
  add_library(caffe_imgcodecs MODULE backend/imgcodecs/imgcodecs.cpp)
  add_include_path(caffe_imgcodecs data)
  target_link_libraries(caffe_imgcodecs PRIVATE deps::opencv_imgcodecs deps::opencv_core)
  set_target_properties(caffe_imgcodecs PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  limit_exports(caffe_imgcodecs plugin)
  list(APPEND PLUGINS caffe_imgcodecs)
endif()

if(MPI_CXX_FOUND)
  add_library(caffe_mpi MODULE backend/mpi/mpi.cpp)
  target_link_libraries(caffe_mpi PRIVATE caffe_core MPI::MPI_CXX)
  set_target_properties(caffe_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  limit_exports(caffe_mpi plugin)
  list(APPEND PLUGINS caffe_mpi)
endif()

# The module holds the host code. With the kernels, it makes the plugin that programs load.
if(HAVE_CUDA)
  add_module(backend/cuda USES ops PUBLIC cuda_headers ${CMAKE_DL_LIBS})
  file(GLOB kernels CONFIGURE_DEPENDS backend/cuda/*.cu)
  add_library(caffe_cuda MODULE ${kernels})
  target_link_libraries(caffe_cuda PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,caffe_backend_cuda>" cuda_libraries)
  target_compile_options(caffe_cuda PRIVATE --threads=0 $<$<BOOL:${WARNINGS_AS_ERRORS}>:-Werror=all-warnings>)
  target_link_options(caffe_cuda PRIVATE LINKER:--no-undefined)
  set_target_properties(caffe_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  limit_exports(caffe_cuda plugin)
  list(APPEND PLUGINS caffe_cuda)
  # So that a program which uses only cuDNN's heuristics need not link the kernels.
  set_target_properties(caffe_backend_cuda PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources caffe_backend_cuda SOURCES)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP device)
  set_source_files_properties(backend/cuda/cudnn_descriptor.cpp backend/cuda/cudnn_graph.cpp backend/cuda/resources.cpp
                              PROPERTIES UNITY_GROUP heuristics)
endif()

set(PLUGINS ${PLUGINS} PARENT_SCOPE)

# Programs go where Caffe's scripts look for them, and caffe-jacinto's call them NAME.bin.
set(tools ${PROJECT_BINARY_DIR}/tools)
file(MAKE_DIRECTORY ${tools})
add_executable(caffe cli/main.cpp)
target_link_libraries(caffe PRIVATE caffe_cli_library)
add_include_path(caffe core)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(caffe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${tools} UNITY_BUILD OFF
                                       BUILD_RPATH "$ORIGIN/../lib" INSTALL_RPATH "$ORIGIN/${to_libraries}")
file(CREATE_LINK caffe ${tools}/caffe.bin SYMBOLIC)
foreach(tool convert_imageset convert_image_labels compute_image_mean extract_features
             convert_annoset create_label_map get_image_size
             upgrade_net_proto_text upgrade_net_proto_binary upgrade_solver_proto_text)
  file(CREATE_LINK caffe ${tools}/${tool} SYMBOLIC)
  file(CREATE_LINK caffe ${tools}/${tool}.bin SYMBOLIC)
endforeach()

if(BUILD_PYTHON AND pybind11_FOUND AND NOT SANITIZE)
  add_subdirectory(python)
endif()
