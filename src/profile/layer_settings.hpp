#pragma once

#include <string_view>

#include "profile/timings.hpp"

namespace caffe {

/// The fields of a layer that bear on its work, from its text as Protocol Buffers prints it. That
/// may be any fork's, so no schema is used. The values of a repeated field are joined.
Facts layer_settings(std::string_view printed);

}  // namespace caffe
