#include "support/support.hpp"

#include <sys/wait.h>

#include <array>
#include <cmath>
#include <cstring>

#include "core/error.hpp"
#include "core/random.hpp"
#include "data/image_file.hpp"

namespace caffe::testing {

void InFolder::SetUp() {
  std::string pattern = fs::temp_directory_path() / "caffe-test-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  folder_ = pattern;
  previous_ = fs::current_path();
  fs::current_path(folder_);
}

void InFolder::TearDown() {
  fs::current_path(previous_);
  fs::remove_all(folder_);
}

RunOptions test_options(int threads, bool optimize) {
  const char* gpu = std::getenv("CAFFE_TEST_GPU");
  if (gpu == nullptr) return {threads, optimize};
  return {threads, optimize, std::stoi(gpu), {Precision::kFp32}};
}

std::string device_flags() {
  const std::optional<int> gpu = test_options(1).gpu;
  return gpu ? concat(" -gpu ", *gpu, " -precision fp32") : "";
}

double device_tolerance() { return test_options(1).gpu ? 1e-4 : 1e-5; }

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

::testing::AssertionResult mentions(const std::string& text,
                                    const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) != std::string::npos) continue;
    return ::testing::AssertionFailure() << "no '" << part << "' in: " << text;
  }
  return ::testing::AssertionSuccess();
}

double max_abs(const Array& array) {
  double largest = 0;
  for (const double value : array.values) largest = std::max(largest, std::abs(value));
  return largest;
}

::testing::AssertionResult close(const Array& got, const Array& expected, double tolerance,
                                 double min_scale) {
  if (got.shape != expected.shape || got.values.size() != expected.values.size()) {
    return ::testing::AssertionFailure() << "shape " << got.shape << ", not " << expected.shape;
  }
  const double scale = std::max(max_abs(expected), min_scale);
  for (std::size_t i = 0; i < got.values.size(); ++i) {
    if (std::abs(double{got.values[i]} - expected.values[i]) <= tolerance * scale) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " of " << got.shape << " is " << got.values[i] << ", not "
           << expected.values[i] << " within " << tolerance << " of " << scale;
  }
  return ::testing::AssertionSuccess();
}

Array random_array(const Shape& shape, std::uint64_t seed) {
  Array array{shape, std::vector<float>(shape.count())};
  const Random random(seed);
  Index draw = 0;
  for (float& value : array.values) value = 2 * random.uniform(draw++) - 1;
  return array;
}

std::vector<std::string> expected_blobs(const fs::path& folder) {
  std::vector<std::string> blobs;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (const std::string stem = file.stem(); stem.starts_with("expected_"))
      blobs.push_back(stem.substr(stem.find('_') + 1));
  }
  return blobs;
}

std::map<std::string, std::string> model_prototxts() {
  std::map<std::string, std::string> models;
  for (const fs::path& folder : fs::directory_iterator(source_path("models"))) {
    const std::string name = folder.filename();
    // The pretrained model's backbone is a download.
    if (!fs::is_directory(folder) || name == "generators" || name == "pretrained") continue;
    models[name] = fs::exists(folder / "generate.py")
                       ? succeed(concat(R"(python3 "$SOURCE/models/)", name, R"(/generate.py")"))
                       : read_file(folder / "train_val.prototxt");
  }
  EXPECT_GE(models.size(), 6);
  return models;
}

NetDescription describe_text(const std::string& prototxt, NetPhase phase) {
  return describe_net(Settings::parse(prototxt, "NetParameter", {"test"}), {phase});
}

std::string input(const std::string& name, const Shape& shape) {
  return layer("Input", "", name,
               concat("input_param { shape { dim: [", join(shape.sizes(), ","), "] } }"));
}

std::string layer(const std::string& type, const std::string& bottoms, const std::string& top,
                  const std::string& settings) {
  std::string text = concat("layer { name: '", top, "' type: '", type, "' top: '", top, "' ");
  for (const std::string& bottom : split(bottoms, ' ')) text += "bottom: '" + bottom + "' ";
  return text + settings + " }\n";
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

cv::Mat random_image(int width, int height, int type, int seed, int bound) {
  cv::Mat image(height, width, type);
  cv::RNG(Random(seed).bits(0)).fill(image, cv::RNG::UNIFORM, 0, bound);
  return image;
}

bool same_pixels(const cv::Mat& a, const cv::Mat& b) {
  return a.size() == b.size() && a.type() == b.type() && cv::norm(a, b, cv::NORM_INF) == 0;
}

void save_image(const std::string& path, const cv::Mat& image) {
  prepare_folder(folder_of(path));
  write_file(path,
             encode_image(image, path.ends_with(".jpg") ? ImageFormat::kJpeg : ImageFormat::kPng));
}

cv::Mat load_labels(const std::string& path) {
  return decode_image(read_file(path), Pixels::kLabels).pixels;
}

void write_pairs(int count, int width, int height, int classes) {
  std::string images;
  std::string labels;
  for (int i = 0; i < count; ++i) {
    const cv::Mat image = random_image(width, height, CV_8UC3, i);
    cv::Mat_<uchar> map;
    cv::extractChannel(image, map, 0);
    for (uchar& label : map) label %= classes;
    save_image(concat("images/", i, ".png"), image);
    save_image(concat("labels/", i, ".png"), map);
    images += concat("images/", i, ".png\n");
    labels += concat("labels/", i, ".png\n");
  }
  write_file("images.txt", images);
  write_file("labels.txt", labels);
}

Outcome shell(const std::string& command) {
  // Through the environment, so that the shell never parses the checkout's path.
  setenv("TOOLS", tool_path("").c_str(), 1);
  setenv("SOURCE", source_path("").c_str(), 1);
  setenv("SHARED", shared_path("").c_str(), 1);
  const std::string script =
      R"(export PATH="$TOOLS:$PATH" CAFFE="${TOOLS}caffe"; exec 2>&1; )" + command;
  // NOLINTNEXTLINE(bugprone-command-processor): the tests type commands as users do
  FILE* pipe = popen(script.c_str(), "r");
  std::string output;
  std::array<char, 4096> chunk{};
  while (const std::size_t count = fread(chunk.data(), 1, chunk.size(), pipe))
    output.append(chunk.data(), count);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

std::string succeed(const std::string& command) {
  Outcome outcome = shell(command);
  EXPECT_EQ(outcome.status, 0) << command << '\n' << outcome.output;
  return std::move(outcome.output);
}

double logged(const std::string& log, const std::string& label) {
  const std::size_t found = log.rfind(label);
  return found == std::string::npos ? NAN : std::stod(log.substr(found + label.size(), 30));
}

}  // namespace caffe::testing
