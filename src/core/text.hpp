// Building the text of messages.
#pragma once

#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace caffe {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::ostringstream out;
  std::string_view before;
  for (const auto& item : items) {
    out << before << item;
    before = separator;
  }
  return out.str();
}

/// A user's text in double quotes, with control characters escaped and excessive length cut.
std::string quote(std::string_view text);

/// The first `limit` names, quoted, and how many more there are.
std::string quote_some(const std::vector<std::string>& names, std::size_t limit);

/// A user's text for a cell of a line-based table: as it is, unless it has a control character or
/// starts with a quote. Then it is in double quotes, with those and backslashes written as \xNN.
std::string as_table_cell(const std::string& text);

/// "1 problem", "2 problems".
std::string counted(std::size_t count, std::string_view noun);

/// A clause to append to a message about `word`. It names the choice that the word is almost
/// certainly a typo of, or else lists the choices: all, or the `limit` most alike.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& choices,
                         std::size_t limit = 12);
/// The limit for a vocabulary of ours, such as the layer types, which is worth listing in full.
constexpr std::size_t kAllChoices = 200;

/// The pieces between separators, without the empty ones.
std::vector<std::string> split(const std::string& text, char separator);

/// Removes any of `characters` from both ends of `text`.
std::string_view trim(std::string_view text, std::string_view characters = " \t\r");
std::string_view trim_right(std::string_view text, std::string_view characters);

/// These change only ASCII letters, whatever the locale.
std::string lower_case(const std::string& text);
std::string upper_case(const std::string& text);

/// The fewest digits that read back as the same float.
std::string exactly(float value);

/// "1.5 GB", "320 MB", "12 kB".
std::string format_bytes(std::size_t bytes);

}  // namespace caffe
