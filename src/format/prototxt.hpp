// Parsing prototxt, with errors that a person can act on. For this module only: use Settings.
#pragma once

#include <google/protobuf/text_format.h>

#include <memory>
#include <string>
#include <string_view>

#include "format/legacy.hpp"
#include "format/settings.hpp"

namespace caffe {

struct Prototxt {
  std::unique_ptr<google::protobuf::Message> message;
  std::unique_ptr<google::protobuf::TextFormat::ParseInfoTree> lines;
  LayerOrigins origins;
};

/// Nets in an older syntax are upgraded.
Prototxt parse_prototxt(const std::string& written, std::string_view message,
                        const std::string& file, TypeCheck check_type = nullptr);

/// The message as text that other Caffes read too.
std::string print_prototxt(const google::protobuf::Message& message);

}  // namespace caffe
