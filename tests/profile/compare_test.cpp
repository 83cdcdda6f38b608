// caffe compare, on samples that were recorded or made up: never on the clock.
#include "cli/project.hpp"
#include "profile/comparison.hpp"
#include "profile/layer_settings.hpp"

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
  EXPECT_THAT(verdict({base}, {run_of(70, 30, {0, 0, 0, 20, 0, 0, 0, 0})}), HasSubstr("No change"));
  EXPECT_THAT(verdict({base}, {run_of(70, 30, {0, 0, 0, 40, 0, 0, 0, 0})}), HasSubstr("Too noisy"));
  EXPECT_THAT(verdict({base}, {run_of(70, 30, {0, 300, 300, 300, 0, 300, 300, 300})}),
              HasSubstr("3.25x slower; (wait for data) explains 100%"));
  EXPECT_THAT(verdict({base, base, base}, {run_of(120, 30), run_of(130, 30), run_of(470, 30)}),
              HasSubstr("Too noisy"));
}

TEST_F(Compare, TheGateIsPassedOnlyIfASlowdownIsRuledOut) {
  const auto outcome = [](const std::vector<double>& new_ms, const char* flag) {
    for (std::size_t i = 0; i < new_ms.size(); ++i) {
      for (const char* side : {"old", "new"}) fs::create_directory(side);
      write_timings(concat("old/", i), run_of(50, 50));
      write_timings(concat("new/", i), run_of(new_ms[i] / 2, new_ms[i] / 2));
    }
    const Outcome said = shell(concat("caffe compare old new ", flag));
    return concat(said.status, " ", split(said.output, '\n').back());
  };
  using ::testing::StartsWith;
  const char* gate = "-max_slowdown 1.05";
  EXPECT_THAT(outcome({100, 101, 99}, gate), StartsWith("0 No change"));
  EXPECT_THAT(outcome({103, 103, 103}, gate), StartsWith("0 1.03x slower"));
  EXPECT_THAT(outcome({120, 121, 119}, gate), StartsWith("2 1.20x slower"));
  EXPECT_THAT(outcome({104, 105, 103}, gate), StartsWith("3 Too noisy to tell"));
  EXPECT_THAT(outcome({80, 100, 125}, gate), StartsWith("3 Too noisy to tell"));
  EXPECT_THAT(outcome({80, 100, 125}, ""), StartsWith("0 Too noisy to tell"));
  EXPECT_THAT(outcome({80, 100, 125}, "-max_slowdown 2"), StartsWith("0 No slowdown beyond 2x"));
}

// Two convolutions, which take 10 ms forward and as long backward as they are told.
Timings two_layers(double first_backward, double second_backward, double passes = 1) {
  Timings run{.step_ms = Samples(8, passes * (20 + first_backward + second_backward))};
  for (const auto& [name, backward] : {std::pair("a", first_backward), {"b", second_backward}}) {
    run.layers.push_back({.name = name,
                          .type = "Convolution",
                          .gigaflop = passes * (backward > 0 ? 3 : 1),
                          .forward_ms = {passes * 10},
                          .backward_ms = {passes * backward}});
  }
  return run;
}

TEST_F(Compare, APassThatOnlyOneSideRanIsLeftOut) {
  const auto expect_equal_without = [](const Timings& more, const Timings& less, const char* part) {
    for (const Comparison& comparison : {Comparison({more}, {less}), Comparison({less}, {more})}) {
      EXPECT_NEAR(comparison.ratio.estimate, 1, 1e-6) << part;
      EXPECT_THAT(comparison.verdict(), ::testing::EndsWith(concat("1.03 (without ", part, ")")));
    }
  };
  expect_equal_without(two_layers(20, 20), two_layers(0, 0), "the backward pass");

  Timings solver = two_layers(20, 20, 4);
  solver.work["iter_size"] = "4";
  solver.step_ms = Samples(8, 240 + 60);
  solver.layers.push_back({.type = TimedLayer::kUpdate, .forward_ms = {0}, .backward_ms = {60}});
  expect_equal_without(solver, two_layers(20, 20), "the weight update");
  expect_equal_without(solver, two_layers(0, 0), "the weight update and the backward pass");
  EXPECT_TRUE(mentions(render_text(Comparison({solver}, {two_layers(0, 0)}).document("", "", 9)),
                       {"Only the old side ran the weight update. That took 20%",
                        "Only the old side ran the backward pass. That took 53%"}));

  Timings log = two_layers(20, 20);
  log.from_log = true;
  expect_equal_without(log, two_layers(0, 20), "the backward pass of \"a\"");
  // A layer that is no longer frozen is a real cost, which a gate has to see.
  const Comparison thawed({two_layers(0, 20)}, {two_layers(20, 20)}, 1.1);
  EXPECT_EQ(thawed.gate(), Comparison::Gate::kSlower);
  EXPECT_THAT(thawed.changes.of_layers.rows.at(0).cells,
              ElementsAre("a", "backward pass", "not needed", "run"));
}

// The lines of the report on two timings, without their padding.
std::string report_on(const std::string& files) {
  return succeed("caffe compare " + files + " -report page.html | tr -s ' '");
}

TEST_F(Compare, ChangesToTheNetAndTheOptionsAreNamed) {
  const std::string time = "caffe time -model net.prototxt -iterations 1 ";
  succeed(time + "-threads 1 -json old.json");
  EXPECT_THAT(report_on("old.json old.json"), HasSubstr("Nothing that both sides recorded"));
  train("-threads 1");
  edit("net.prototxt", R"("drop" type: "Dropout")", R"("tanh" type: "TanH")");
  succeed(time +
          "-threads 2 -nooptimize -avoid_kernels gemm -memory_limit 1G -stage 'a b' "
          "-weights out/run_iter_2.caffemodel -json options.json");
  EXPECT_TRUE(
      mentions(report_on("old.json options.json"),
               {" tanh added TanH\n", " drop removed Dropout\n", " threads 1 2\n",
                "(-nooptimize) on off\n", "(-avoid_kernels) gemm\n", "(-memory_limit) 1.0 GB",
                " stage none a b\n", " weights none out/run_iter_2.caffemodel\n"}));

  edit("net.prototxt", "kernel_size: 3 pad: 1", "kernel_size: 7 pad: 3 bias_term: false");
  edit("net.prototxt", "batch_size: 4", "batch_size: 8");
  succeed(time + "-threads 1 -json new.json");
  EXPECT_TRUE(mentions(report_on("old.json new.json"),
                       {" conv convolution_param.kernel_size 3 7\n",
                        " conv convolution_param.bias_term (default) false\n",
                        " conv GFLOP 9.3e-05 0.001\n", " the inputs differ\n"}));
  EXPECT_TRUE(mentions(read_file("page.html"),
                       {"convolution_param.kernel_size<td>3<td>7", "4x6x6x6<td>8x6x6x6"}));
}

TEST_F(Compare, FilesWithoutSettingsStillGiveTheirWork) {
  const std::string released = read_file(recorded("reference.json"));
  write_file("old.json", released);
  write_file("new.json", replaced(released, "\"gigaflop\":0.5733", "\"gigaflop\":3.12"));
  EXPECT_TRUE(mentions(report_on("old.json new.json"),
                       {" conv1a GFLOP 0.57 3.12\n", " GFLOP in a step ", "the nets differ"}));
}

TEST_F(Compare, ABvlcLogGivesSettingsShapesAndNeedlessPasses) {
  const std::string net =
      input("x", {2, 16, 32, 32}) +
      layer("Convolution", "x", "a", "convolution_param { num_output: 16 kernel_size: 3 }") +
      layer("Convolution", "a", "side", "convolution_param { num_output: 16 kernel_size: 3 }") +
      layer("Reduction", "a", "loss", "loss_weight: 1");
  const auto against_bvlc = [](const std::string& text, const char* flags = "") {
    write_file("branch.prototxt", text);
    succeed(concat("caffe time -model branch.prototxt -iterations 1 -json new.json ", flags));
    return report_on(recorded("branch_bvlc.log") + " new.json");
  };
  const std::string same = against_bvlc(net);
  EXPECT_THAT(same, HasSubstr("(without the backward pass of \"side\")\n"));
  EXPECT_THAT(same, Not(HasSubstr("What differs in the net")));
  EXPECT_TRUE(mentions(against_bvlc(net, "-phase TEST"),
                       {" phase TRAIN TEST\n", "(without the backward pass)\n"}));
  EXPECT_TRUE(mentions(against_bvlc(net, "-synthetic 1,16,32,32"),
                       {" input 2x16x32x32 1x16x32x32\n", "the inputs differ"}));
  EXPECT_TRUE(mentions(
      against_bvlc(replaced(net, "kernel_size: 3", "kernel_size: 7")),
      {" a convolution_param.kernel_size 3 7\n", " side output shape 2x16x28x28 2x16x24x24\n"}));
}

TEST_F(Compare, SettingsAreReadWithoutASchema) {
  EXPECT_EQ(
      layer_settings(R"(name: "n" a { b: "x \" } y" c { d: 1 } c { d: 2 } } blobs { e: 3 } f:)"),
      (Facts{{"a.b", R"("x \" } y")"}, {"a.c.d", "1, 2"}}));
}

TEST_F(Compare, OverlappingFusionsMakeOneGroup) {
  std::array<Timings, 2> sides;
  for (int i = 0; i < 100; ++i)
    sides[i % 2].layers.push_back({.name = concat(i + 1), .fused = {concat(i)}});
  const LayerGroups groups({sides[0]}, {sides[1]});
  EXPECT_EQ(groups.label(groups.leader("0")), "100 +100");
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
  EXPECT_THAT(succeed("caffe compare old.json old.json -max_slowdown 1.1"), HasSubstr("No change"));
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

TEST_F(Compare, TheScriptAddsRoundsUntilTheGateIsDecided) {
  write_file("quiet.log", fork_log(1.5));
  write_file("disturbed.log", fork_log(12.5));
  write_file("program",
             "#!/bin/sh\n[ \"$1\" = time ] || exit\n"
             "mv disturbed.log once && cat once || cat quiet.log\n");
  const std::string script =
      R"("$SOURCE/scripts/compare_releases.sh" program program net.prototxt -max_slowdown 1.05)";
  EXPECT_TRUE(mentions(succeed("chmod +x program; " + script),
                       {"Too noisy to tell", "Round 16 of 16", "No change"}));
  EXPECT_EQ(shell("mv once disturbed.log; " + script + " -rounds 3").status, 3);
  write_file("slow", "#!/bin/sh\ncat once\n");
  const Outcome slower = shell("chmod +x slow; " + replaced(script, "program net", "slow net"));
  EXPECT_EQ(slower.status, 2);
  EXPECT_TRUE(mentions(slower.output, {"Round 16 of 16", "1.18x slower"}));
}

}  // namespace
}  // namespace caffe::testing
