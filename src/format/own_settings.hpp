// Other Caffes refuse a field that they do not know. So in the files that we write for them, each
// line of a `preprocessing_param` is a comment that starts with "#doppio:", which we read.
#pragma once

#include <string>

namespace caffe {

/// The text must have one field on each line, and be indented.
std::string hide_own_settings(const std::string& prototxt);
/// Lines and columns stay as they are.
std::string reveal_own_settings(std::string prototxt);

}  // namespace caffe
