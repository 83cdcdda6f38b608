#include "format/event_file.hpp"

#include <glog/logging.h>
#include <google/protobuf/unknown_field_set.h>
#include <unistd.h>

#include <bit>
#include <boost/crc.hpp>
#include <chrono>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

using Fields = google::protobuf::UnknownFieldSet;

// The few fields of TensorFlow's messages that scalars need.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SummaryField { kSummaryValue = 1 };
enum SummaryValueField { kTag = 1, kSimpleValue = 2 };
enum SessionLogField { kSessionStatus = 1 };
constexpr int kSessionStart = 1;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string serialized(const Fields& message) {
  std::string bytes;
  CHECK(message.SerializeToString(&bytes));
  return bytes;
}

std::string event(Index step, EventField field, const std::string& contents) {
  Fields message;
  message.AddFixed64(kWallTime, std::bit_cast<std::uint64_t>(seconds_since_1970()));
  message.AddVarint(kStep, step);
  message.AddLengthDelimited(field, contents);
  return serialized(message);
}

template <class Number>
std::string little_endian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// A TFRecord follows its length, and then its data, by a masked CRC-32C.
std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes +
         little_endian(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8U);
}

}  // namespace

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const std::string& folder, Index first_step)
    : path_(concat(folder, "/events.out.tfevents.", std::fixed, seconds_since_1970(), '.',
                   getpid())) {
  prepare_folder(folder);
  out_.open(path_, std::ios::binary);
  append(event(0, kFileVersion, "brain.Event:2"));
  Fields start;
  start.AddVarint(kSessionStatus, kSessionStart);
  append(event(first_step, kSessionLog, serialized(start)));
  flush();
}

void EventFile::add_scalar(const std::string& tag, Index step, double value) {
  Fields scalar;
  scalar.AddLengthDelimited(kTag, tag);
  scalar.AddFixed32(kSimpleValue, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
  Fields summary;
  summary.AddLengthDelimited(kSummaryValue, serialized(scalar));
  append(event(step, kSummary, serialized(summary)));
}

void EventFile::flush() {
  if (!out_.flush()) fail_system("write", path_, errno);
}

void EventFile::append(const std::string& event) {
  out_ << with_checksum(little_endian(std::uint64_t{event.size()})) << with_checksum(event);
}

}  // namespace caffe
