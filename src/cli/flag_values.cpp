#include "cli/flag_values.hpp"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace caffe::cli {

std::string required(const std::string& value, std::string_view flag, std::string_view what) {
  if (value.empty()) fail("the flag -", flag, " is missing; it names ", what);
  return value;
}

bool is_set(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

void warn_if_set(const Arguments& flags, std::string_view where) {
  for (const std::string& flag : flags)
    LOG_IF(WARNING, is_set(flag.c_str())) << '-' << flag << " has no effect " << where;
}

double within(std::string_view flag, double value, double low, double high) {
  if (value >= low && value <= high) return value;
  fail("-", flag, " is ", value, "; it must be from ", low, " to ", high);
}

std::size_t choice(std::string_view flag, const std::string& value, const Arguments& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end())
    fail("unknown -", flag, " ", quote(value), "; the choices are ",
         quote_some(choices, choices.size()));
  return found - choices.begin();
}

std::vector<double> numbers(const std::string& value, std::string_view flag) {
  std::vector<double> result;
  for (const std::string& word : split(value, ',')) {
    char* end = nullptr;
    result.push_back(std::strtod(word.c_str(), &end));
    if (*end != '\0' || !std::isfinite(result.back())) {
      fail("-", flag, " takes comma-separated numbers, not ", quote(value));
    }
  }
  return result;
}

Shape shape_of(const std::string& value, std::string_view flag) {
  std::vector<Index> sizes;
  for (const double size : numbers(value, flag)) {
    if (size < 1 || size > 1e9 || size != std::floor(size))
      fail("-", flag, " takes whole numbers above 0, as in N,C,H,W, not ", quote(value));
    sizes.push_back(static_cast<Index>(size));
  }
  return Shape(sizes);
}

}  // namespace caffe::cli
