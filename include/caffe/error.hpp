#pragma once

#include <stdexcept>

#include "caffe/export.hpp"

namespace caffe {

/// Bad input, or a failed system call. `what()` is one message for the user: it names the cause
/// and, where they are known, the file, line and layer.
class CAFFE_EXPORT Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace caffe
