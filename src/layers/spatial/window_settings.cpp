#include "layers/spatial/window_settings.hpp"

namespace caffe {
namespace {

constexpr Index kLargestWindowSetting = 1 << 20;  // keeps all shape arithmetic from overflowing

}  // namespace

SizePair read_size_pair(const Settings& settings, const std::string& stem, std::string_view both,
                        const std::vector<Index>& values, Index minimum, Index otherwise) {
  const auto checked = [&](std::string_view field, Index value) {
    if (value >= minimum && value <= kLargestWindowSetting) return value;
    if (!settings.has(field)) settings.location().fail(field, " is missing");
    settings.location(field).fail(field, " is ", value, "; it must be from ", minimum, " to ",
                                  kLargestWindowSetting);
  };
  const std::string rows = stem + "_h";
  const std::string columns = stem + "_w";
  if (!stem.empty() && (settings.has(rows) || settings.has(columns))) {
    if (!values.empty()) {
      settings.location(both).fail("give ", both, " or ", rows, " and ", columns, ", but not both");
    }
    return {checked(rows, settings.integer(rows)), checked(columns, settings.integer(columns))};
  }
  if (values.empty()) return {checked(both, otherwise), otherwise};
  return {checked(both, values.front()), checked(both, values.back())};
}

SizePair read_size_pair(const Settings& settings, const std::string& stem, std::string_view both,
                        Index minimum, Index otherwise) {
  std::vector<Index> values;
  if (settings.has(both)) values.push_back(settings.integer(both));
  return read_size_pair(settings, stem, both, values, minimum, otherwise);
}

}  // namespace caffe
