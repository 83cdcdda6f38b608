// -memory_limit and test_device: the two ways of training that must change no result.
#include "cli/project.hpp"

namespace caffe::testing {
namespace {

class SameResults : public Project {
 protected:
  static std::string min_limit(const std::string& command) {
    const Outcome refusal = shell(command + " -memory_limit 1");
    EXPECT_EQ(refusal.status, 1);
    return split(split(refusal.output, '\n').back(), ' ').back();
  }

  static double activation_megabytes(const std::string& flags) {
    return logged(replaced(succeed("caffe summary " + flags), "  activations ", "activations="),
                  "activations=");
  }

  static std::string test_lines(const std::string& flags) {
    return succeed("caffe train -solver solver.prototxt " + flags +
                   " 2>&1 | grep -A 10 Testing | grep Test | cut -d ']' -f 2");
  }
};

TEST_F(SameResults, UnderTheMinimumMemoryLimit) {
  std::string deeper;
  for (int i = 0; i < 8; ++i) {
    deeper +=
        concat("layer { name: 'c", i,
               "' type: 'Convolution' bottom: 'conv' top: 'conv' convolution_param { "
               "num_output: 16 kernel_size: 1 weight_filler { type: 'msra' } } }\n",
               "layer { name: 'b", i,
               "' type: 'BatchNorm' bottom: 'conv' top: 'conv' param { name: 'mean' } param { "
               "name: 'variance' } param { name: 'weight' }",
               " batch_norm_param { use_global_stats: ", i == 2 ? "true" : "false", " eps: 1 } }\n",
               "layer { name: 'd", i, "' type: 'Dropout' bottom: 'conv' top: 'conv' }\n");
  }
  edit("net.prototxt", "layer {\n  name: \"up\"", deeper + "layer {\n  name: \"up\"");
  const std::string flags = device_flags() + " -deterministic";
  train(flags);
  const std::string expected = read_file("out/run_iter_6.caffemodel");
  const std::string limit = min_limit("caffe train -solver solver.prototxt " + flags);
  EXPECT_THAT(train(flags + " -memory_limit " + limit), HasSubstr("by recomputing"));
  EXPECT_TRUE(read_file("out/run_iter_6.caffemodel") == expected);
  expect_refusal(concat("caffe train -solver solver.prototxt ", flags, " -memory_limit ",
                        std::stoi(limit) - 1, "kB"),
                 {"-memory_limit " + limit});
  expect_refusal("caffe train -solver solver.prototxt -memory_limit plenty",
                 {"-memory_limit", "2G"});
}

TEST_F(SameResults, TheModelsFitInAFractionOfTheirMemory) {
  succeed(R"(python3 "$SOURCE/models/bypass/generate.py" --steps 32 --feedback >bypass.prototxt)");
  for (const auto& [net, fraction] :
       {std::pair("-model bypass.prototxt -synthetic 32,1,32,32", 1.0 / 3),
        {R"(-model "$SOURCE/models/reference/train_val.prototxt" -synthetic 128,3,72,72)", 0.6}}) {
    const double limit = std::floor(activation_megabytes(net) * fraction);
    EXPECT_LE(activation_megabytes(concat(net, " -memory_limit ", limit, "M")), limit + 8)
        << "the input is extra";
  }
}

TEST_F(SameResults, WhenTestsRunOnADeviceOfTheirOwn) {
  const std::string expected = test_lines(device_flags());
  const std::string weights = read_file("out/run_iter_6.caffemodel");
  ASSERT_THAT(expected, HasSubstr("Iteration 3, Testing net"));
  edit("solver.prototxt", "random_seed", "test_device: CPU random_seed");
  const std::string beside = test_lines(device_flags());
  const std::vector<std::string> lines = split(beside, '\n');
  const std::vector<std::string> expected_lines = split(expected, '\n');
  ASSERT_EQ(lines.size(), expected_lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    EXPECT_EQ(split(lines[i], '=')[0], split(expected_lines[i], '=')[0]);
    if (lines[i].find('=') != std::string::npos) {
      EXPECT_NEAR(logged(lines[i], "= "), logged(expected_lines[i], "= "), 1e-3) << lines[i];
    }
  }
  EXPECT_TRUE(test_options(1).gpu || read_file("out/run_iter_6.caffemodel") == weights);
}

TEST_F(SameResults, OnAGpuWhileTheCpuTrains) {
  SKIP_WITHOUT_GPU();
  const double expected = logged(train("-cpu"), "Test net output #2: loss = ");
  edit("solver.prototxt", "random_seed",
       concat("test_device: ", test_options(1).gpu.value_or(0), " random_seed"));
  const std::string log = train("-precision fp32");
  EXPECT_TRUE(mentions(log, {"on CPU", "on GPU"}));
  EXPECT_NEAR(logged(log, "Test net output #2: loss = "), expected, 1e-4);
}

TEST_F(SameResults, ABadSampleOnTheTestDeviceStillEndsTheRun) {
  edit("solver.prototxt", "random_seed", "test_device: CPU random_seed");
  succeed("cp labels.txt others.txt; echo >bad.png; sed -i '4s/.*/bad.png/' others.txt");
  edit("net.prototxt", R"(label_list_path: "labels.txt" })", R"(label_list_path: "others.txt" })");
  expect_refusal("caffe train -solver solver.prototxt", {"bad.png"});
}

}  // namespace
}  // namespace caffe::testing
