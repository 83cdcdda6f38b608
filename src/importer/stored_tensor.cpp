#include "importer/stored_tensor.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "core/error.hpp"
#include "format/packed.hpp"
#include "importer/onnx_file.hpp"

namespace caffe::importer {
namespace {

using Proto = onnx::TensorProto;

std::string external_entry(const Proto& tensor, std::string_view key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

std::size_t external_number(const Proto& tensor, std::string_view key, std::size_t number) {
  const std::string text = external_entry(tensor, key);
  const char* end = text.data() + text.size();
  if (!text.empty() && std::from_chars(text.data(), end, number).ptr != end)
    fail("the ", key, " of its external data is ", quote(text), ", which is not a size");
  return number;
}

std::string external_bytes(const Proto& tensor, const std::string& folder, std::size_t size) {
  namespace fs = std::filesystem;
  const fs::path location = fs::path(external_entry(tensor, "location")).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..")
    fail("its external data must be in the model's folder, but is in ", quote(location.string()));
  const std::string path = (folder / location).lexically_normal();
  const std::size_t offset = external_number(tensor, "offset", 0);
  if (const std::size_t length = external_number(tensor, "length", size); length != size)
    fail("its shape needs ", size, " bytes, but its external data has ", length);
  std::error_code error;
  const std::size_t available = fs::file_size(path, error);
  if (error)
    fail("cannot read its external data, ", quote(path), ": ", error.message(),
         "; keep that file beside the model");
  if (offset > available || size > available - offset)
    fail("its external data, ", quote(path), ", is cut short: it has ", available,
         " bytes, and this tensor takes ", size, " from byte ", offset, " on");
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes)))
    fail_system("read", path, errno);
  return bytes;
}

// The values are either bytes of type `Stored`, or the entries of the field `listed`.
template <class Stored, class Convert = std::identity>
Constant decode(const Proto& tensor, const std::string& folder, const auto& listed,
                const Convert& convert = {}) {
  using Converted = std::remove_cvref_t<std::invoke_result_t<Convert, Stored>>;
  using Element = std::conditional_t<std::is_integral_v<Converted>, Index, float>;
  const Shape shape(Indices(tensor.dims().begin(), tensor.dims().end()));
  const auto count = static_cast<std::size_t>(shape.count());
  const bool is_external = tensor.data_location() == Proto::EXTERNAL;
  const std::string outside =
      is_external ? external_bytes(tensor, folder, count * sizeof(Stored)) : "";
  const std::string& bytes = is_external ? outside : tensor.raw_data();
  const std::size_t stored = bytes.empty() ? listed.size() : bytes.size() / sizeof(Stored);
  if (stored != count) fail("its shape is ", shape, ", but it holds ", counted(stored, "value"));
  std::vector<Element> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    Stored value{};
    if (bytes.empty()) {
      value = static_cast<Stored>(listed[static_cast<int>(i)]);
    } else {
      std::memcpy(&value, &bytes[i * sizeof(Stored)], sizeof(Stored));
    }
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here
    values[i] = static_cast<Element>(convert(value));
  }
  return {shape, std::move(values)};
}

float half(std::uint16_t bits) {
  static const std::vector<float> values = [] {
    std::vector<std::uint16_t> all(1 << 16);
    std::iota(all.begin(), all.end(), 0);
    return unpack_float16({reinterpret_cast<const char*>(all.data()), 2 * all.size()});
  }();
  return values[bits];
}

Constant decode_any(const Proto& t, const std::string& folder) {
  const auto bfloat = [](std::uint16_t bits) { return std::bit_cast<float>(unsigned{bits} << 16); };
  // clang-format off
  switch (t.data_type()) {
    case Proto::FLOAT: return decode<float>(t, folder, t.float_data());
    case Proto::DOUBLE: return decode<double>(t, folder, t.double_data());
    case Proto::FLOAT16: return decode<std::uint16_t>(t, folder, t.int32_data(), &half);
    case Proto::BFLOAT16: return decode<std::uint16_t>(t, folder, t.int32_data(), bfloat);
    case Proto::INT8: return decode<std::int8_t>(t, folder, t.int32_data());
    case Proto::INT16: return decode<std::int16_t>(t, folder, t.int32_data());
    case Proto::INT32: return decode<std::int32_t>(t, folder, t.int32_data());
    case Proto::INT64: return decode<std::int64_t>(t, folder, t.int64_data());
    case Proto::BOOL:
    case Proto::UINT8: return decode<std::uint8_t>(t, folder, t.int32_data());
    case Proto::UINT16: return decode<std::uint16_t>(t, folder, t.int32_data());
    case Proto::UINT32: return decode<std::uint32_t>(t, folder, t.uint64_data());
    case Proto::UINT64: return decode<std::uint64_t>(t, folder, t.uint64_data());
    default: fail("its element type, number ", t.data_type(), ", is not supported; only "
                  "floats of 16 to 64 bits, integers of 8 to 64 bits and booleans are");
  }
  // clang-format on
}

}  // namespace

bool is_integer_type(Index code) {
  constexpr std::array kTypes{Proto::INT8,   Proto::INT16,  Proto::INT32,
                              Proto::INT64,  Proto::UINT8,  Proto::UINT16,
                              Proto::UINT32, Proto::UINT64, Proto::BOOL};
  return std::ranges::count(kTypes, code) > 0;
}

Constant read_tensor(const onnx::TensorProto& tensor, const std::string& folder) {
  try {
    Constant constant = decode_any(tensor, folder);
    if (tensor.data_type() == Proto::INT8) constant.bytes = Constant::Bytes::kSigned;
    if (tensor.data_type() == Proto::UINT8) constant.bytes = Constant::Bytes::kUnsigned;
    return constant;
  } catch (const Error& error) {
    fail("tensor ", quote(tensor.name()), ": ", error.what());
  }
}

}  // namespace caffe::importer
