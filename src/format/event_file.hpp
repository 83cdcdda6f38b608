#pragma once

#include <fstream>
#include <string>

#include "core/host_device.hpp"

namespace caffe {

/// A file of TensorBoard's events, which grows as they happen.
class EventFile {
 public:
  /// Starts a new file in the folder. TensorBoard drops what earlier files have from `first_step`
  /// on.
  EventFile(const std::string& folder, Index first_step);

  void add_scalar(const std::string& tag, Index step, double value);
  /// Fails if anything could not be written.
  void flush();

 private:
  void append(const std::string& event);

  std::string path_;
  std::ofstream out_;
};

}  // namespace caffe
