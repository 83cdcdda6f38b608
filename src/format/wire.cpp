#include "format/wire.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message.h>
#include <google/protobuf/wire_format_lite.h>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe {

std::optional<std::string_view> parse_all_but(int field, std::string_view value,
                                              google::protobuf::Message& message) {
  using Wire = google::protobuf::internal::WireFormatLite;
  check_record_size(value.size());
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(value.data()),
                                            static_cast<int>(value.size()));
  std::string rest;
  std::string_view data;
  for (std::size_t start = 0; start < value.size(); start = in.CurrentPosition()) {
    const std::uint32_t tag = in.ReadTag();
    if (tag == Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      int size = 0;
      if (!in.ReadVarintSizeAsInt(&size) || !in.Skip(size)) return std::nullopt;
      data = value.substr(in.CurrentPosition() - size, size);
    } else {
      if (!Wire::SkipField(&in, tag)) return std::nullopt;
      rest += value.substr(start, in.CurrentPosition() - start);
    }
  }
  return message.ParseFromString(rest) ? std::optional(data) : std::nullopt;
}

void check_record_size(std::size_t bytes) {
  if (bytes > kLargestMessage) fail("the record is larger than the limit of 2 GB");
}

}  // namespace caffe
