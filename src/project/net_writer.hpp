#pragma once

#include <set>

#include "core/host_device.hpp"
#include "core/text.hpp"

namespace caffe {

/// Writes a net's prototxt, for people to read and edit. Methods that add a layer return its top.
class NetWriter {
 public:
  using Lines = std::vector<std::string>;

  /// Later layers and blobs avoid this name.
  void reserve(const std::string& name) { taken_.insert(name); }
  /// The name, or one like it that is still free.
  std::string claim(std::string name);

  void heading(const std::string& text) { text_ += concat("\n# ---- ", text, '\n'); }
  void append(const std::string& text) { text_ += text; }
  const std::string& text() const { return text_; }

  /// A layer with these very names.
  void write(const std::string& name, std::string_view type, const Lines& bottoms,
             const Lines& tops, const Lines& settings);
  /// A layer whose top has its name.
  std::string add(const std::string& name, std::string_view type, const Lines& bottoms,
                  const Lines& settings = {});

  /// A convolution and BatchNorm.
  std::string normalized(const std::string& name, const std::string& x, int outputs, int kernel,
                         int stride = 1);
  std::string relu(const std::string& x);
  /// A convolution, BatchNorm and ReLU.
  std::string unit(const std::string& name, const std::string& x, int outputs, int kernel,
                   int stride = 1) {
    return relu(normalized(name, x, outputs, kernel, stride));
  }

 private:
  std::set<std::string> taken_;
  std::string text_;
};

}  // namespace caffe
