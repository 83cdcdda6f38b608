// Messages to and from files and images.
#pragma once

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#if defined(USE_OPENCV) && __has_include(<opencv2/imgcodecs.hpp>)
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#define CAFFE_READS_IMAGES
#endif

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

#ifdef CAFFE_READS_IMAGES
/// It is empty if the file cannot be read. A size of 0 keeps the file's own.
inline cv::Mat ReadImageToCVMat(const string& path, int height = 0, int width = 0,
                                bool is_color = true) {
  cv::Mat image = cv::imread(path, is_color ? cv::IMREAD_COLOR : cv::IMREAD_GRAYSCALE);
  LOG_IF(ERROR, image.empty()) << "cannot read the image " << path;
  if (!image.empty() && height > 0 && width > 0) cv::resize(image.clone(), image, {width, height});
  return image;
}
inline cv::Mat ReadImageToCVMat(const string& path, bool is_color) {
  return ReadImageToCVMat(path, 0, 0, is_color);
}

inline void CVMatToDatum(const cv::Mat& image, Datum* datum) {
  CHECK_EQ(image.depth(), CV_8U) << "the image must have 8 bits a channel";
  datum->set_channels(image.channels());
  datum->set_height(image.rows);
  datum->set_width(image.cols);
  datum->set_encoded(false);
  datum->clear_float_data();
  const cv::Mat planes = image.clone().reshape(1, image.rows * image.cols).t();
  datum->set_data(planes.ptr<char>(), planes.total());
}

inline bool ReadImageToDatum(const string& path, int label, int height, int width, bool is_color,
                             Datum* datum) {
  const cv::Mat image = ReadImageToCVMat(path, height, width, is_color);
  if (image.empty()) return false;
  CVMatToDatum(image, datum);
  datum->set_label(label);
  return true;
}
inline bool ReadImageToDatum(const string& path, int label, int height, int width, Datum* datum) {
  return ReadImageToDatum(path, label, height, width, true, datum);
}
inline bool ReadImageToDatum(const string& path, int label, Datum* datum) {
  return ReadImageToDatum(path, label, 0, 0, datum);
}
#endif

}  // namespace caffe
