// As much of TIFF as it takes to find an orientation or a palette.
#pragma once

#include <optional>
#include <string_view>

namespace caffe {

/// Reads unsigned numbers from a file's bytes. One that lies beyond the end is 0.
struct NumberReader {
  std::size_t operator()(std::size_t offset, std::size_t size) const {
    std::size_t value = 0;
    for (std::size_t i = 0; i < size && offset + size <= bytes.size(); ++i) {
      value =
          value << 8 | static_cast<unsigned char>(bytes[offset + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  }

  std::string_view bytes;
  bool big_endian;
};

struct TiffField {
  std::size_t count;
  std::size_t first_short;  ///< the value, if it is a single 16-bit number
  std::size_t offset;       ///< of the values, if they take more than 4 bytes
};

/// Looks in the file's first directory.
inline std::optional<TiffField> find_tiff_field(std::string_view tiff, std::size_t tag) {
  const NumberReader number{tiff, tiff.starts_with('M')};
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == tag)
      return TiffField{number(entry + 4, 4), number(entry + 8, 2), number(entry + 8, 4)};
  }
  return std::nullopt;
}

}  // namespace caffe
