// libFuzzer's entry points, for the target that FUZZ_TARGET names. scripts/fuzz.sh runs it.
#include <glog/logging.h>

#include <array>
#include <cstring>
#include <set>

#include "core/error.hpp"
#include "core/random.hpp"
#include "fuzz/targets.hpp"

namespace {

const std::set<std::string> kTexts = {"prototxt",         "timings",          "voc",
                                      "json_annotations", "text_annotations", "label_map"};

const std::string& target_name() {
  static const char* const name = std::getenv("FUZZ_TARGET");
  static const std::string known = name != nullptr ? name : "prototxt";
  return known;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's
extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  FLAGS_minloglevel = google::GLOG_FATAL;
  try {
    caffe::testing::fuzz_targets().at(target_name())({data, size});
  } catch (const caffe::Error&) {  // the right answer to bad input
  }
  return 0;
}

// Changing bytes seldom leaves a text well formed, so half of the changes are to whole numbers.
std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  constexpr std::array kNumbers = {
      "0",     "1",       "1",          "2",           "3",          "4",
      "5",     "7",       "-1",         "-2",          "-5",         "33",
      "65536", "1048576", "2147483647", "-2147483648", "4294967295", "9223372036854775807",
      "1e38",  "1e-45",   "0.5",        "inf",         "nan"};
  const caffe::Random random(seed);
  std::string text(data, size);
  const std::size_t first =
      text.find_first_of("-0123456789", random.below(0, static_cast<caffe::Index>(size) + 1));
  if (!kTexts.contains(target_name()) || first == std::string::npos || random.below(1, 2) == 0)
    return LLVMFuzzerMutate(data, size, most);
  text.replace(first, text.find_first_not_of("-0123456789.e", first) - first,
               kNumbers[random.below(2, kNumbers.size())]);
  return text.copy(data, most);
}
}
// NOLINTEND(readability-identifier-naming)
