#include "core/error.hpp"

#include <glog/logging.h>

#include <system_error>

namespace caffe {

void fail_system(std::string_view action, const std::string& path, int code) {
  fail("cannot ", action, " ", path, ": ", std::generic_category().message(code));
}

void Place::log_warning(const std::string& message) const {
  LOG(WARNING) << *this << ": " << message;
}

std::ostream& operator<<(std::ostream& out, const Place& place) {
  out << place.file;
  if (place.line > 0) out << ':' << place.line;
  if (!place.layer.empty()) out << ": layer " << quote(place.layer);
  return out;
}

}  // namespace caffe
