// caffe compare, on samples that were recorded or made up: never on the clock.
#include "cli/project.hpp"
#include "profile/comparison.hpp"

namespace caffe::testing {
namespace {

using Compare = Project;

std::string recorded(const std::string& name) {
  return source_path("tests/profile/recorded/" + name);
}

Runs slowed(Runs runs, double factor) {
  for (Timings& run : runs) {
    for (double& milliseconds : run.step_ms) milliseconds *= factor;
  }
  return runs;
}

// Each pair of lines is one run of the same build on a noisy machine: its steps, then its
// reference loop.
Runs noisy_runs() {
  const std::vector<std::string> lines = split(read_file(recorded("noisy_machine.txt")), '\n');
  const auto numbers = [](const std::string& line) {
    Samples samples;
    for (const std::string& word : split(line, ' ')) samples.push_back(std::stod(word));
    return samples;
  };
  Runs runs;
  for (std::size_t i = 0; i < lines.size(); i += 2)
    runs.push_back({.step_ms = numbers(lines[i]), .reference_loop_gflops = numbers(lines[i + 1])});
  return runs;
}

TEST_F(Compare, NoiseIsNoChangeAndAPlantedSlowdownIsFound) {
  const Runs runs = noisy_runs();
  ASSERT_EQ(runs.size(), 20 * 16);
  int false_alarms = 0;
  int found = 0;
  for (std::size_t first = 0; first < runs.size(); first += 16) {
    std::array<Runs, 2> sides;
    for (std::size_t i = 0; i < 16; ++i) sides[i % 2].push_back(runs[first + i]);
    false_alarms += estimate_ratio(sides[0], sides[1]).changed() ? 1 : 0;
    found += estimate_ratio(sides[0], slowed(sides[1], 1.15)).low > 1 ? 1 : 0;
  }
  EXPECT_LE(false_alarms, 2);
  EXPECT_GE(found, 18);
}

TEST_F(Compare, TheReferenceLoopCorrectsForOneMachineOnly) {
  const Timings calm{.environment = {{"processor", "A"}},
                     .step_ms = Samples(9, 100),
                     .reference_loop_gflops = Samples(9, 50)};
  Timings crowded{.environment = calm.environment,
                  .step_ms = Samples(9, 132),
                  .reference_loop_gflops = Samples(9, 40)};
  EXPECT_NEAR(estimate_ratio({calm}, {crowded}).estimate, 1, 0.01);
  crowded.environment["processor"] = "B";
  EXPECT_NEAR(estimate_ratio({calm}, {crowded}).estimate, 1.32, 1e-9);
}

Timings run_of(double convolution, double product, const Samples& waits = Samples(8, 0)) {
  Timings run{
      .layers = {
          {.name = "conv", .type = "Convolution", .forward_ms = {convolution}, .backward_ms = {0}},
          {.name = "ip", .type = "InnerProduct", .forward_ms = {product}, .backward_ms = {0}},
          {.name = "wait",
           .type = TimedLayer::kDataWait,
           .forward_ms = waits,
           .backward_ms = Samples(8, 0)}}};
  for (const double wait : waits) run.step_ms.push_back(convolution + product + wait);
  return run;
}

TEST_F(Compare, VerdictsDoNotOverreach) {
  const auto verdict = [](const Runs& old_runs, const Runs& new_runs) {
    return Comparison(old_runs, new_runs).verdict();
  };
  const Timings base = run_of(70, 30);
  EXPECT_THAT(verdict({base}, {run_of(60, 39)}), HasSubstr("No change"));
  EXPECT_THAT(verdict({base}, {run_of(70, 30, {0, 0, 0, 40, 0, 0, 0, 0})}), HasSubstr("No change"));
  EXPECT_THAT(verdict({base}, {run_of(70, 30, {0, 300, 300, 300, 0, 300, 300, 300})}),
              HasSubstr("3.25x slower; (wait for data) explains 100%"));
  EXPECT_THAT(verdict({base, base, base}, {run_of(120, 30), run_of(130, 30), run_of(470, 30)}),
              HasSubstr("Too noisy"));
}

TEST_F(Compare, ASlowerKernelIsNamedAndFailsTheGate) {
  fs::copy(recorded("reference.json"), "old.json");
  fs::copy(recorded("reference_slow_deconvolution.json"), "new.json");
  const std::string said = succeed("caffe compare old.json new.json -max_slowdown 1.5");
  EXPECT_THAT(
      split(said, '\n').back(),
      ::testing::MatchesRegex(R"(1\.[0-9]+x slower; Deconvolution explains ([89][0-9]|100)%)"));
  EXPECT_TRUE(mentions(said, {"depthwise -> ", "avoided kernels", "95% confidence interval"}));
  EXPECT_EQ(shell("caffe compare old.json new.json -max_slowdown 1.02").status, 2);
  EXPECT_THAT(succeed("caffe compare new.json old.json -max_slowdown 1.02"),
              HasSubstr("x faster; Deconvolution"));
  EXPECT_THAT(succeed("caffe compare old.json old.json -max_slowdown 1"), HasSubstr("No change"));
}

TEST_F(Compare, ABvlcLogIsComparedInFusedGroups) {
  const Runs bvlc = read_runs(recorded("reference_bvlc.log"));
  const Comparison comparison(bvlc, read_runs(recorded("reference.json")));
  EXPECT_THAT(comparison.verdict(), HasSubstr("x faster; Convolution explains"));
  const auto group = std::ranges::find(comparison.layers, "conv3a/bn +2", &Difference::name);
  ASSERT_NE(group, comparison.layers.end());
  const auto logged_ms = [&](const char* name) {
    return std::ranges::find(bvlc[0].layers, name, &TimedLayer::name)->total_ms()[0];
  };
  const auto first = std::ranges::find(comparison.layers, "conv1a", &Difference::name);
  EXPECT_NEAR(group->old_ms / first->old_ms,
              (logged_ms("conv3a/bn") + logged_ms("conv3a/relu") + logged_ms("res1_sum")) /
                  logged_ms("conv1a"),
              1e-9);
  EXPECT_EQ(std::ranges::count(comparison.types, "Scale", &Difference::name), 1);
}

std::string fork_log(double deconvolution) {
  std::string log =
      "I0101 10:00:00.1 7 net.cpp:1] Creating layer 'up 1' of type 'Deconvolution'\r\n*** "
      "Benchmark begins ***\r\n";
  for (int i = 1; i <= 5; ++i)
    log += concat("I0101 10:00:01.1 7 caffe.cpp:2] Iteration: ", i,
                  " forward-backward time: ", 60.5 + deconvolution, " ms.\r\n");
  return concat(log,
                "Average time per layer: \r\n      conv    forward: 20 ms.\r\n      conv    "
                "backward: 40.5 ms.\r\n      up 1\tforward: ",
                deconvolution,
                " ms.\r\n      up 1\tbackward: 0 ms.\r\nAverage Forward pass: 1 ms.\r\nAverage "
                "Forward-Backward: 2 ms.\r\n");
}

TEST_F(Compare, LogsMayHaveLostTheirPrefixesAndTabs) {
  write_file("old.log", fork_log(1.5));
  write_file("new.log", fork_log(32.5));
  EXPECT_THAT(succeed("caffe compare old.log new.log"),
              HasSubstr("1.50x slower; Deconvolution explains 100%\n"));
}

TEST_F(Compare, BadInputsAreNamed) {
  const std::string good = read_file(recorded("reference.json"));
  write_file("good.json", good);
  const std::string log = fork_log(1);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "neither a log"},
      {read_file("net.prototxt"), "neither a log"},
      {"{\"traceEvents\": []}", "not written by caffe time"},
      {good.substr(0, 500), "not valid JSON"},
      {replaced(good, "\"version\":1", "\"version\":7"), "version 7"},
      {replaced(good, "\"step_ms\"", "\"other\""), "\"step_ms\" is missing"},
      {replaced(good, "\"step_ms\":[", R"("step_ms":["x",)"), "\"step_ms\" is malformed"},
      {replaced(good, "\"step_ms\":[", "\"step_ms\":[-1,"), "impossible"},
      {replaced(good, "\"forward_ms\":[", "\"forward_ms\":[1,"), "forward times"},
      {replaced(good, "forward and backward", "forward"), "different work"},
      {log.substr(0, log.find("Average Forward pass")), "ends before"},
      {replaced(log, "20 ms", "soon"), "is not a time"},
      {log, "different nets"}};
  for (const auto& [text, cause] : cases) {
    write_file("bad", text);
    expect_refusal("caffe compare good.json bad", {"bad", cause});
  }
  expect_refusal("caffe compare good.json absent", {"absent", "No such file"});
  expect_refusal("mkdir none; caffe compare good.json none", {"none", "no timings"});
  expect_refusal("caffe compare good.json good.json -max_slowdown 0.05", {"at least 1"});
}

TEST_F(Compare, TheScriptAlternatesTwoPrograms) {
  write_file("fast.log", fork_log(1.5));
  write_file("slow.log", fork_log(32.5));
  for (const char* name : {"fast", "slow"})
    write_file(concat(name, " caffe"), concat("#!/bin/sh\n[ \"$1\" = time ] && echo ", name,
                                              " \"$6\" >>order && cat ", name, ".log >&2\n"));
  const Outcome outcome = shell(
      R"(chmod +x *caffe; "$SOURCE/scripts/compare_releases.sh" 'fast caffe' 'slow caffe' net.prototxt -rounds 3 --max_slowdown=1.1 -gpu 0)");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.output, HasSubstr("1.50x slower; Deconvolution explains 100%"));
  EXPECT_EQ(read_file("order"),
            "slow -gpu\nfast -gpu\nfast -gpu\nslow -gpu\nslow -gpu\nfast -gpu\n");
  expect_refusal(R"("$SOURCE/scripts/compare_releases.sh" 'fast caffe' nowhere net.prototxt)",
                 {"nowhere", "neither"});
}

}  // namespace
}  // namespace caffe::testing
