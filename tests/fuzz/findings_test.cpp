// Inputs that once crashed a reader, and the seeds that fuzzing starts from.
#include "fuzz/targets.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

TEST(Fuzzing, EveryKeptInputEndsInAResultOrAnError) {
  int inputs = 0;
  for (const auto& target : fuzz_targets()) {
    const std::string folder = source_path("tests/fuzz/inputs/" + target.first);
    if (!fs::exists(folder)) continue;
    for (const fs::path& path : fs::directory_iterator(folder)) {
      EXPECT_NO_THROW(error_of([&] { target.second(read_file(path)); })) << path;
      ++inputs;
    }
  }
  EXPECT_GT(inputs, 5);
}

}  // namespace
}  // namespace caffe::testing
