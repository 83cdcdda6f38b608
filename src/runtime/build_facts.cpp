#include "runtime/build_facts.hpp"

#include <sys/utsname.h>

#include <fstream>
#include <opencv2/core/version.hpp>

#include "build_stamp.hpp"
#include "core/text.hpp"

namespace caffe {
namespace {

std::string processor_name(const std::string& otherwise) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name"))
      return line.substr(std::min(line.find(':') + 2, line.size()));
  }
  return otherwise;
}

}  // namespace

std::map<std::string, std::string> build_facts() {
  utsname system{};
  uname(&system);
  return {{"release", "Doppio " CAFFE_STAMP_VERSION},
          {"commit", CAFFE_STAMP_COMMIT},
          {"compiler", CAFFE_STAMP_COMPILER},
          {"optimization", CAFFE_STAMP_OPTIMIZATION},
          {"build options", CAFFE_STAMP_OPTIONS},
          {"OpenCV", CV_VERSION},
          {"processor", processor_name(system.machine)},
          {"system", concat(system.sysname, " ", system.release)}};
}

}  // namespace caffe
