#pragma once

#include <nlohmann/json.hpp>

namespace caffe {

using Json = nlohmann::ordered_json;

/// Names in a prototxt may be any bytes; those that are not UTF-8 are replaced.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace caffe
