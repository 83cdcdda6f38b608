#pragma once

namespace google::protobuf {
class FileDescriptor;
}

namespace caffe {

/// caffe.proto, for reflection.
const google::protobuf::FileDescriptor& schema();

}  // namespace caffe
