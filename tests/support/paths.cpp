#include "support/paths.hpp"

#include <cstdlib>

namespace caffe::testing {
namespace {

// The GPU bundle carries the tests to another machine, and says where things are there.
std::string folder(const char* variable, const char* as_built) {
  const char* given = std::getenv(variable);
  return std::string(given != nullptr ? given : as_built) + "/";
}

}  // namespace

std::string source_path(const std::string& relative) {
  return folder("CAFFE_TEST_SOURCE", CAFFE_SOURCE) + relative;
}
std::string tool_path(const std::string& name) {
  return folder("CAFFE_TEST_TOOLS", CAFFE_TOOLS) + name;
}
std::string shared_path(const std::string& relative) {
  return source_path("../shared/" + relative);
}

}  // namespace caffe::testing
