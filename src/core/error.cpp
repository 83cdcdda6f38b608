#include "core/error.hpp"

#include <glog/logging.h>

#include <system_error>

namespace caffe {

void fail_system(std::string_view action, const std::string& path, int code) {
  throw SystemError(
      concat("cannot ", action, " ", path, ": ", std::generic_category().message(code)));
}

void SourceLocation::log_warning(const std::string& message) const {
  LOG(WARNING) << *this << ": " << message;
}

std::ostream& operator<<(std::ostream& out, const SourceLocation& location) {
  out << location.file;
  if (location.line > 0) out << ':' << location.line;
  if (!location.layer.empty()) out << ": layer " << quote(location.layer);
  return out;
}

}  // namespace caffe
