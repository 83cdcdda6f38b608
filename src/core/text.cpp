#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <iomanip>

namespace caffe {
namespace {

constexpr std::size_t kLongestQuote = 300;

bool is_control(unsigned char c) { return c < ' ' || c == 0x7f; }

// In double quotes, with control characters and those of `more` as \xNN.
std::string escaped(std::string_view text, std::string_view more) {
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  for (const char c : text) {
    if (is_control(c) || more.find(c) != std::string_view::npos) {
      out << "\\x" << std::setw(2) << int{c};
    } else {
      out << c;
    }
  }
  out << '"';
  return out.str();
}

}  // namespace

std::string quote(std::string_view text) {
  return escaped(concat(text.substr(0, kLongestQuote), text.size() > kLongestQuote ? "..." : ""),
                 "");
}

std::string quote_some(const std::vector<std::string>& names, std::size_t limit) {
  std::vector<std::string> shown(std::min(limit, names.size()));
  for (std::size_t i = 0; i < shown.size(); ++i) shown[i] = quote(names[i]);
  const std::size_t rest = names.size() - shown.size();
  return join(shown, ", ") + (rest > 0 ? concat(" and ", rest, " more") : "");
}

std::string as_table_cell(const std::string& text) {
  if (!text.starts_with('"') && std::ranges::none_of(text, is_control)) return text;
  return escaped(text, "\"\\");
}

std::string counted(std::size_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  boost::split(pieces, text, [separator](char c) { return c == separator; });
  std::erase(pieces, "");
  return pieces;
}

std::string_view trim(std::string_view text, std::string_view characters) {
  const auto kept =
      boost::trim_copy_if(boost::make_iterator_range(text), boost::is_any_of(characters));
  return {kept.begin(), kept.end()};
}

std::string_view trim_right(std::string_view text, std::string_view characters) {
  const auto kept =
      boost::trim_right_copy_if(boost::make_iterator_range(text), boost::is_any_of(characters));
  return {kept.begin(), kept.end()};
}

std::string lower_case(const std::string& text) {
  return boost::to_lower_copy(text, std::locale::classic());
}

std::string upper_case(const std::string& text) {
  return boost::to_upper_copy(text, std::locale::classic());
}

std::string exactly(float value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

std::string format_bytes(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return concat(std::fixed, std::setprecision(1), size / 1e9, " GB");
  if (size >= 1e6) return concat(std::fixed, std::setprecision(0), size / 1e6, " MB");
  return concat(std::fixed, std::setprecision(0), size / 1e3, " kB");
}

}  // namespace caffe
