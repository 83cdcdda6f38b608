#pragma once

#include <stdexcept>

namespace caffe {

/// Bad input, or a refusal by the system. `what()` is one message for the user: it names the
/// cause and, where they are known, the file, line and layer.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace caffe
