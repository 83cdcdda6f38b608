#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <map>
#include <opencv2/core.hpp>

#include "caffe/array.hpp"
#include "caffe/options.hpp"
#include "core/text.hpp"
#include "format/files.hpp"
#include "format/net_description.hpp"
#include "support/paths.hpp"

// Only the absence of the whole folder excuses a test. If a part is missing, the test fails.
#define SKIP_WITHOUT_SHARED()                                        \
  if (!std::filesystem::exists(shared_path(""))) {                   \
    GTEST_SKIP() << "skipped: ../shared is not beside the checkout"; \
  }

#define SKIP_WITHOUT_GPU()                                  \
  if (!test_options(1).gpu) {                               \
    GTEST_SKIP() << "skipped: CAFFE_TEST_GPU names no GPU"; \
  }

namespace caffe::testing {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Runs each test in an empty working folder of its own.
class InFolder : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  fs::path folder_, previous_;
};

/// Tests run on the CPU, or in fp32 on the GPU that CAFFE_TEST_GPU numbers.
RunOptions test_options(int threads, bool optimize = true);
/// The same choice, as flags for a command.
std::string device_flags();
/// A tolerance for results on that device: GPU algorithms are held to 1e-4.
double device_tolerance();

/// The message of the Error that `work` throws, or "no error".
std::string error_of(const std::function<void()>& work);

/// Whether `text` holds all of `parts`.
::testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts);

/// The largest absolute value.
double max_abs(const Array& array);

/// Equal shapes, and max |got - expected| <= tolerance * max(max |expected|, min_scale).
/// `min_scale` is only for sums whose terms cancel, since their rounding errors follow the terms.
::testing::AssertionResult close(const Array& got, const Array& expected,
                                 double tolerance = device_tolerance(), double min_scale = 0);

/// Uniform in [-1, 1).
Array random_array(const Shape& shape, std::uint64_t seed);
/// Those with a file expected_BLOB.npy in the folder of a published model.
std::vector<std::string> expected_blobs(const fs::path& folder);

/// The prototxt of each model under models/, by the name of its folder.
std::map<std::string, std::string> model_prototxts();

NetDescription describe_text(const std::string& prototxt, NetPhase phase = NetPhase::kTrain);

/// An Input layer, as prototxt.
std::string input(const std::string& name, const Shape& shape);
/// A layer named like its top. `bottoms` are space-separated.
std::string layer(const std::string& type, const std::string& bottoms, const std::string& top,
                  const std::string& settings = "");

/// With its first `from` replaced, which must be there.
std::string replaced(std::string text, const std::string& from, const std::string& to);

cv::Mat random_image(int width, int height, int type, int seed, int bound = 256);
bool same_pixels(const cv::Mat& a, const cv::Mat& b);
/// JPEG for a name that ends in .jpg, else PNG. Creates the folder.
void save_image(const std::string& path, const cv::Mat& image);
cv::Mat load_labels(const std::string& path);

/// Writes images.txt and labels.txt, for images/N.png and labels/N.png. Each label is its pixel's
/// blue value modulo `classes`, so a pair that has slipped apart shows.
void write_pairs(int count, int width, int height, int classes);

struct Outcome {
  int status;
  std::string output;  ///< standard output and error together
};

/// Runs a shell command, with the built tools first on the PATH.
Outcome shell(const std::string& command);
/// The same, for a command that must succeed.
std::string succeed(const std::string& command);

/// The number after the last `label` in a log.
double logged(const std::string& log, const std::string& label);

}  // namespace caffe::testing
