// What release 0.1 accepted must still be accepted, whether or not the help still lists it.
#include "caffe/net.hpp"
#include "cli/project.hpp"

namespace caffe::testing {
namespace {

class Released : public Project {
 protected:
  static std::vector<std::string> lines_of(const std::string& list) {
    std::vector<std::string> lines =
        split(read_file(source_path("tests/released/0.1/" + list)), '\n');
    std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
    EXPECT_FALSE(lines.empty()) << list;
    return lines;
  }

  /// The words of a line, after the first.
  static std::vector<std::string> rest_of(const std::string& line) {
    return split(line.substr(line.find(' ') + 1), ' ');
  }

  // Flags are checked in order, and the first bad one ends the command before it does anything. So
  // if the error is about a made-up flag at the end, all before it were accepted.
  static ::testing::AssertionResult accepts(const std::string& command) {
    const Outcome outcome = shell(command + " -made_up_last=1");
    if (outcome.status != 1) return ::testing::AssertionFailure() << outcome.output;
    return mentions(outcome.output, {"made_up_last"}) << " for: " << command;
  }
};

TEST_F(Released, TheCppClientRuns) {
  EXPECT_THAT(succeed(R"("$TOOLS/../tests/released_client")"), HasSubstr("All checks passed."));
}

TEST_F(Released, CommandsTakeTheirFlags) {
  for (const char* bad :
       {"caffe made_up", "caffe train -made_up=1", "caffe train -threads=x", "caffe compare -cpu"})
    ASSERT_FALSE(accepts(bad)) << "this test cannot tell that the program refuses: " << bad;
  for (const std::string& line : lines_of("commands.txt")) {
    std::string command = "caffe " + line;
    for (const std::string& flag : rest_of(line)) {
      command += " -" + flag;
      if (flag.find('=') == std::string::npos) command += " -no" + flag.substr(1);
    }
    EXPECT_TRUE(accepts(command));
  }
  EXPECT_TRUE(
      accepts("caffe train -log_dir . -minloglevel 0 -logtostderr -alsologtostderr "
              "-stderrthreshold 0 -colorlogtostderr -v 0"));
  succeed("caffe -version && caffe -help && caffe -h && caffe help train");
}

TEST_F(Released, FlagsTakeTheirValues) {
  train();
  write_file("one.txt", "images/0.png 1\n");
  for (const std::string& line : lines_of("flag_values.txt")) {
    const std::size_t bar = line.find(" | ");
    for (const std::string& value : rest_of(line.substr(0, bar))) {
      succeed(concat("net='-model net.prototxt -weights out/run_iter_6.caffemodel' image=one.txt; ",
                     line.substr(bar + 3), " ", split(line, ' ')[0], " ", value));
      fs::remove_all("new_lmdb");
    }
  }
}

TEST_F(Released, ToolsKeepTheirNames) {
  const std::vector<std::string> commands = lines_of("commands.txt");
  for (const std::string& tool : lines_of("tools.txt")) {
    const std::string name = fs::path(tool).stem();
    const std::string command = name == "caffe" ? "train " : name + " ";
    const auto line = std::ranges::find_if(
        commands, [&](const std::string& l) { return l.starts_with(command); });
    ASSERT_NE(line, commands.end()) << tool;
    EXPECT_TRUE(accepts(
        concat(R"("$TOOLS"/)", tool, " ", name == "caffe" ? *line : join(rest_of(*line), " "))));
  }
}

// Most of these layers lack their bottoms or settings, but only an unknown type gets these errors.
TEST_F(Released, LayerTypesKeepTheirNames) {
  const auto is_known = [](const std::string& type) {
    write_file("one.prototxt", layer(type, "", "y"));
    const std::string error = error_of([] { Net("one.prototxt"); });
    return !mentions(error, {"unknown layer type"}) && !mentions(error, {"is not supported"});
  };
  ASSERT_FALSE(is_known("MadeUp"));
  ASSERT_FALSE(is_known("WindowData"));
  for (const std::string& type : lines_of("layer_types.txt")) EXPECT_TRUE(is_known(type)) << type;
}

TEST_F(Released, KernelFamiliesKeepTheirNames) {
  const std::vector<std::string> lines = lines_of("kernel_families.txt");
  const auto refusal = [](const std::vector<std::string>& families) {
    return error_of([&] { Net("net.prototxt", {.run = {.avoided_kernels = families}}); });
  };
  EXPECT_THAT(refusal({"made_up"}), HasSubstr("made_up"));
  EXPECT_EQ(refusal(rest_of(lines.at(0))), "no error");
  const std::string time = "caffe time -model net.prototxt -iterations 1 -avoid_kernels ";
  succeed(time + join(rest_of(lines.at(0)), ","));
  if (!fs::exists(tool_path("../tests/mock_cuda/libcaffe_cuda.so"))) return;
  succeed(concat(R"(LD_LIBRARY_PATH="$TOOLS/../tests/mock_cuda" )", time,
                 join(rest_of(lines.at(1)), ","), " -gpu 0"));
}

}  // namespace
}  // namespace caffe::testing
