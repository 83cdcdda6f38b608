#include "caffe/program.hpp"

#include <iostream>

#include "core/cli_plugin.hpp"
#include "core/error.hpp"
#include "core/plugin.hpp"

namespace caffe {

int run_program(int argc, char** argv, const LayerTypes& layer_types) {
  void* entry = nullptr;
  try {
    entry = load_from_plugin("libcaffe_cli.so", "caffe_cli_main");
  } catch (const Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
  return reinterpret_cast<decltype(&caffe_cli_main)>(entry)(argc, argv, layer_types);
}

}  // namespace caffe
