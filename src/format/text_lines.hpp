// Text files that have an entry on each line, and the numbers in them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace caffe {

struct TextLine {
  std::string text;  ///< trimmed
  SourceLocation location;
};

/// The lines that are not blank.
std::vector<TextLine> read_text_lines(const std::string& path);

/// Removes the last word from `text`, and returns it. Words are separated by spaces or tabs.
std::string_view take_last_word(std::string_view& text);

/// Empty unless all of the text is one finite number.
std::optional<double> finite_number(std::string_view text);
/// Also takes 3.0 and 3.000e+00, as NumPy and pandas write 3.
std::optional<int> whole_number(std::string_view text);

}  // namespace caffe
