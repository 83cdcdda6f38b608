#pragma once

#include <string>

namespace caffe::testing {

std::string source_path(const std::string& relative);
std::string tool_path(const std::string& name);
/// Reference material that may lie beside the checkout.
std::string shared_path(const std::string& relative);

}  // namespace caffe::testing
