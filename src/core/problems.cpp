#include "core/problems.hpp"

#include <glog/logging.h>

namespace caffe {

void suspect(Problems* problems, const std::string& message) {
  if (problems != nullptr) return problems->add(message);
  LOG(WARNING) << message;
}

}  // namespace caffe
