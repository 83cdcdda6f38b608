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

/// The line of a field's entry, from 1; 0 if it is not written. A single field's `index` is -1.
int line_of(const google::protobuf::TextFormat::ParseInfoTree& lines,
            const google::protobuf::FieldDescriptor* field, int index);

/// The message as text that other Caffes read too.
std::string print_prototxt(const google::protobuf::Message& message);

}  // namespace caffe
