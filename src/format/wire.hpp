// For this module only.
#pragma once

#include <optional>
#include <string_view>

namespace google::protobuf {
class Message;
}

namespace caffe {

/// Parses a record except for one large field, whose bytes the generated parser would copy. Returns
/// those, which lie in `value`, or nothing if the record is malformed.
std::optional<std::string_view> parse_all_but(int field, std::string_view value,
                                              google::protobuf::Message& message);

/// Fails if a record of that many bytes could not be read back.
void check_record_size(std::size_t bytes);

}  // namespace caffe
