#include "format/npy.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/host_device.hpp"
#include "format/files.hpp"
#include "format/packed.hpp"

namespace caffe {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The header is a Python dictionary. This gives what lies between `open` and `close` after a key.
std::string npy_entry(const std::string& header, const std::string& key, char open,
                      const char* close) {
  const std::size_t found = header.find("'" + key + "'");
  const std::size_t start =
      found == std::string::npos ? found : header.find(open, found + key.size() + 2);
  const std::size_t end =
      start == std::string::npos ? start : header.find_first_of(close, start + 1);
  if (end == std::string::npos) fail("its header has no ", key);
  return header.substr(start + 1, end - start - 1);
}

Shape npy_shape(std::string tuple) {
  std::ranges::replace_if(
      tuple, [](char c) { return c == ',' || c == 'L'; }, ' ');
  std::istringstream words(tuple);
  std::vector<Index> sizes;
  for (Index size = 0; words >> size;) sizes.push_back(size);
  if (!words.eof()) fail("its header has a malformed shape");
  return Shape(sizes);
}

std::vector<float> npy_values(const std::string& type, std::string bytes, const Shape& shape) {
  const std::map<std::string, std::vector<float> (*)(std::string_view)> readers{
      {"f2", unpack_float16},        {"f4", unpack<float>},         {"f8", unpack<double>},
      {"b1", unpack<std::uint8_t>},  {"i1", unpack<std::int8_t>},   {"i2", unpack<std::int16_t>},
      {"i4", unpack<std::int32_t>},  {"i8", unpack<std::int64_t>},  {"u1", unpack<std::uint8_t>},
      {"u2", unpack<std::uint16_t>}, {"u4", unpack<std::uint32_t>}, {"u8", unpack<std::uint64_t>}};
  const auto reader = type.empty() ? readers.end() : readers.find(type.substr(1));
  if (reader == readers.end())
    fail("its dtype ", quote(type), " is not a plain real number; save it as float32");
  const Index width = type[2] - '0';
  if (std::ssize(bytes) != shape.count() * width) {
    fail("an array of shape ", shape, " takes ", shape.count() * width, " bytes, but it holds ",
         bytes.size(), "; it may be cut short");
  }
  for (auto value = bytes.begin(); type[0] == '>' && value != bytes.end(); value += width)
    std::reverse(value, value + width);
  return reader->second(bytes);
}

std::vector<float> from_fortran_order(const Array& array) {
  std::vector<float> values(array.values.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    Index rest = i;
    Index stored = 0;
    for (int axis = array.shape.rank(); axis-- > 0; rest /= array.shape[axis])
      stored = stored * array.shape[axis] + rest % array.shape[axis];
    values[i] = array.values[stored];
  }
  return values;
}

Array parse_npy(const std::string& bytes) {
  if (bytes.starts_with("PK")) fail("it is an .npz archive; save the one array with numpy.save");
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < 12) fail("it is not a .npy file");
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  std::memcpy(&length, &bytes[8], start - 8);
  if (start + length > bytes.size()) fail("it is cut short");
  const std::string header = bytes.substr(start, length);
  Array array{npy_shape(npy_entry(header, "shape", '(', ")"))};
  array.values =
      npy_values(npy_entry(header, "descr", '\'', "'"), bytes.substr(start + length), array.shape);
  if (npy_entry(header, "fortran_order", ':', ",}").ends_with("True"))
    array.values = from_fortran_order(array);
  return array;
}

}  // namespace

Array read_npy(const std::string& path) {
  const std::string bytes = read_file(path);
  return SourceLocation{path}.with_context([&] { return parse_npy(bytes); });
}

void write_npy(const std::string& path, const Array& array) {
  std::string header =
      concat("{'descr': '<f4', 'fortran_order': False, 'shape': (", join(array.shape.sizes(), ", "),
             array.shape.rank() == 1 ? "," : "", "), }");
  constexpr Index kLead = 10;  // the magic, the version and the header's length
  header.resize(round_up(kLead + std::ssize(header) + 1, 64) - kLead - 1, ' ');
  header += '\n';
  std::string bytes = concat(kNpyMagic, '\1', '\0', static_cast<char>(header.size() % 256),
                             static_cast<char>(header.size() / 256), header);
  bytes.append(reinterpret_cast<const char*>(array.values.data()),
               array.values.size() * sizeof(float));
  write_file(path, bytes);
}

}  // namespace caffe
