#include "format/text_lines.hpp"

#include <charconv>
#include <cmath>

#include "format/files.hpp"

namespace caffe {

std::vector<TextLine> read_text_lines(const std::string& path) {
  std::istringstream file(read_text_file(path));
  std::vector<TextLine> lines;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    if (const std::string_view text = trim(line); !text.empty())
      lines.push_back({std::string(text), {path, number}});
  }
  return lines;
}

std::string_view take_last_word(std::string_view& text) {
  const std::size_t start = text.find_last_of(" \t") + 1;
  const std::string_view word = text.substr(start);
  text = trim(text.substr(0, start));
  return word;
}

std::optional<double> finite_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<int> whole_number(std::string_view text) {
  const std::optional<double> number = finite_number(text);
  if (!number || std::abs(*number) > INT32_MAX || *number != std::floor(*number))
    return std::nullopt;
  return static_cast<int>(*number);
}

}  // namespace caffe
