// Decoding packed arrays of numbers.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

namespace caffe {

static_assert(std::endian::native == std::endian::little, "files are read as they lie");

/// Converts little-endian values to floats. An incomplete value at the end is ignored.
template <class Stored>
std::vector<float> unpack(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value;
    std::memcpy(&value, &bytes[i * sizeof(Stored)], sizeof(Stored));
    values[i] = static_cast<float>(value);
  }
  return values;
}

/// Converts little-endian IEEE binary16 values to floats.
std::vector<float> unpack_float16(std::string_view bytes);

}  // namespace caffe
