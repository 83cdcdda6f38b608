#include "cli/python_restart.hpp"

#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "caffe/custom_layer.hpp"
#include "layers/inserted_layers.hpp"

namespace caffe::cli {
namespace {

// Its arguments are the folder of a build's own package, and then the command line.
constexpr const char* kStart = R"(import os, sys
sys.argv.pop(0)
built = sys.argv.pop(0)
if os.path.isdir(os.path.join(built, "caffe")):
    sys.path.insert(0, built)
try:
    from caffe.__main__ import main
except ImportError as error:
    sys.exit(f"error: Python layers need the package caffe-doppio in {sys.executable}: {error}")
main())";

}  // namespace

LayerTypes with_python_placeholder(LayerTypes types) {
  if (types.empty())  // a restart would lose the caller's own layer types
    types[kPythonType] = [](const LayerInfo&) -> std::unique_ptr<CustomLayer> {
      throw NeedsPython();
    };
  return types;
}

void restart_in_python(Arguments arguments, const std::string& program) {
  std::error_code unknown;
  const auto tools = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  arguments.insert(arguments.begin(),
                   {"python3", "-c", kStart, tools.parent_path() / "python", program});
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  std::cerr << "error: the net has Python layers, and there is no python3 on the PATH\n";
}

}  // namespace caffe::cli
