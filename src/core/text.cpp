#include "core/text.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/compare.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <iomanip>
#include <numeric>

namespace caffe {
namespace {

constexpr std::size_t kLongestQuote = 300;

// Levenshtein distance, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const boost::is_iequal same_letter(std::locale::classic());
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (same_letter(letter, b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string quote(std::string_view text) {
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  for (const unsigned char c : text.substr(0, kLongestQuote)) {
    if (c < ' ' || c == 0x7f) {
      out << "\\x" << std::setw(2) << int{c};
    } else {
      out << c;
    }
  }
  out << (text.size() > kLongestQuote ? "...\"" : "\"");
  return out.str();
}

std::string quote_some(const std::vector<std::string>& names, std::size_t limit) {
  std::vector<std::string> shown(std::min(limit, names.size()));
  for (std::size_t i = 0; i < shown.size(); ++i) shown[i] = quote(names[i]);
  const std::size_t rest = names.size() - shown.size();
  return join(shown, ", ") + (rest > 0 ? concat(" and ", rest, " more") : "");
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& choices) {
  if (choices.empty()) return "";
  word = word.substr(0, kLongestQuote);
  const auto nearest = std::ranges::min_element(
      choices, {}, [&](const std::string& choice) { return edit_distance(word, choice); });
  const bool likely_typo = 3 * edit_distance(word, *nearest) <= word.size() + 2;
  return likely_typo ? concat("; did you mean ", quote(*nearest), "?")
                     : concat("; the nearest valid choice is ", quote(*nearest));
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

std::string format_bytes(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return concat(std::fixed, std::setprecision(1), size / 1e9, " GB");
  if (size >= 1e6) return concat(std::fixed, std::setprecision(0), size / 1e6, " MB");
  return concat(std::fixed, std::setprecision(0), size / 1e3, " kB");
}

}  // namespace caffe
