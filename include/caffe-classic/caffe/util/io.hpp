// Messages to and from files.
#pragma once

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include "../common.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

using google::protobuf::Message;

/// Returns whether the file is such a message. One that cannot be opened is fatal.
inline bool ReadProtoFromBinaryFile(const string& path, Message* message) {
  std::ifstream file(path, ios::binary);
  PCHECK(file.is_open()) << "cannot open " << path;
  return message->ParseFromIstream(&file);
}

inline bool ReadProtoFromTextFile(const string& path, Message* message) {
  std::ifstream file(path);
  PCHECK(file.is_open()) << "cannot open " << path;
  google::protobuf::io::IstreamInputStream stream(&file);
  return google::protobuf::TextFormat::Parse(&stream, message);
}

inline void ReadProtoFromBinaryFileOrDie(const string& path, Message* message) {
  CHECK(ReadProtoFromBinaryFile(path, message))
      << path << " is not a binary " << message->GetTypeName();
}

inline void ReadProtoFromTextFileOrDie(const string& path, Message* message) {
  CHECK(ReadProtoFromTextFile(path, message))
      << path << " is not a " << message->GetTypeName() << " in text";
}

inline void WriteProtoToBinaryFile(const Message& message, const string& path) {
  std::ofstream file(path, ios::binary);
  PCHECK(message.SerializeToOstream(&file) && file.flush()) << "cannot write " << path;
}

inline void WriteProtoToTextFile(const Message& message, const string& path) {
  string text;
  CHECK(google::protobuf::TextFormat::PrintToString(message, &text));
  std::ofstream file(path);
  PCHECK(file << text << std::flush) << "cannot write " << path;
}

/// A Net upgrades older syntaxes itself, so the message may still be in one.
inline void ReadNetParamsFromTextFileOrDie(const string& path, NetParameter* net) {
  ReadProtoFromTextFileOrDie(path, net);
}

}  // namespace caffe
