#include "format/own_settings.hpp"

#include <sstream>

#include "core/text.hpp"

namespace caffe {

constexpr std::string_view kOwnLine = "#doppio:";

std::string hide_own_settings(const std::string& prototxt) {
  std::istringstream lines(prototxt);
  std::string text;
  bool inside = false;
  for (std::string line; std::getline(lines, line); text += line + '\n') {
    const std::string words(trim(line));
    inside |= words == "preprocessing_param {";
    if (inside) line = concat(kOwnLine, line);
    inside &= words != "}";
  }
  return text;
}

std::string reveal_own_settings(std::string prototxt) {
  for (std::size_t at = 0; (at = prototxt.find(kOwnLine, at)) != std::string::npos; ++at) {
    const std::size_t before =
        at == 0 ? std::string::npos : prototxt.find_last_not_of(" \t", at - 1);
    if (before == std::string::npos || prototxt[before] == '\n')
      prototxt.replace(at, kOwnLine.size(), kOwnLine.size(), ' ');
  }
  return prototxt;
}

}  // namespace caffe
