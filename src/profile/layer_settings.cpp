#include "profile/layer_settings.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace caffe {
namespace {

// These say what a layer is called and where it belongs, or hold its weights.
constexpr std::array kNotSettings = {"name", "type", "top", "include", "exclude", "phase", "blobs"};

// Removes and returns the first word, which may be a quoted string with spaces in it.
std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  std::size_t end = 0;
  for (bool quoted = false; end < text.size() && (quoted || text[end] != ' '); ++end) {
    if (text[end] == '"') quoted = !quoted;
    if (text[end] == '\\') ++end;
  }
  const std::string_view word = text.substr(0, end);
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

Facts layer_settings(std::string_view printed) {
  constexpr std::size_t kMaxDepth = 32;
  Facts settings;
  std::vector<std::string_view> path;
  while (!printed.empty() && path.size() < kMaxDepth) {
    const std::string_view word = take_word(printed);
    if (word != "}") {
      path.push_back(trim_right(word, ":"));
      const std::string_view value = take_word(printed);
      if (value == "{") continue;
      if (!value.empty() && std::ranges::count(kNotSettings, path[0]) == 0) {
        std::string& values = settings[join(path, ".")];
        values.append(values.empty() ? "" : ", ").append(value);
      }
    }
    if (!path.empty()) path.pop_back();
  }
  return settings;
}

}  // namespace caffe
