#pragma once

#include <map>
#include <string>
#include <string_view>

namespace caffe::testing {

/// Each feeds bytes to one reader. It may throw Error, and do nothing else but return.
const std::map<std::string, void (*)(std::string_view)>& fuzz_targets();

}  // namespace caffe::testing
