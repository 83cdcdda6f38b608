// What time, summary and train say and write. Nothing here depends on how long anything takes.
#include "cli/project.hpp"
#include "profile/timing_report.hpp"

namespace caffe::testing {
namespace {

using Reports = Project;

// The value of a Python expression in `file`, which is the parsed JSON.
std::string from_json(const std::string& path, const std::string& expression) {
  write_file("query.py", concat("import json\nfile = json.load(open('", path, "'))\nprint(",
                                expression, ", end='')"));
  return succeed("python3 query.py");
}

TEST_F(Reports, TimeSavesEverySampleWithWhatWasFusedAndChosen) {
  const std::string said =
      succeed("caffe time -solver solver.prototxt -iterations 6 -threads 2 -json out/t.json");
  EXPECT_TRUE(mentions(said, {"] Average Forward-Backward: ", "By type", "(update)",
                              "(wait for data)", "solver history", "The loader "}));
  const Timings run = read_runs("out/t.json").at(0);
  EXPECT_EQ(run.step_ms.size(), 6);
  EXPECT_EQ(run.work, (Facts{{"input", "4x3x12x12"}, {"step", "training"}}));
  EXPECT_EQ(run.environment.at("threads"), "2");
  for (const char* fact : {"release", "commit", "build options", "oneTBB", "processor"})
    EXPECT_NE(run.environment.at(fact), "");
  const TimedLayer& convolution = run.layers.at(1);
  EXPECT_THAT(convolution.kernels, ElementsAre("direct"));
  EXPECT_DOUBLE_EQ(convolution.gigaflop,
                   2e-9 * (4 * 6 * 6 * 6) * 27 * 2);  // no gradient for the images
  EXPECT_THAT(run.layers.at(2).fused, ElementsAre("relu"));
  EXPECT_EQ(run.memory_bytes.at("weights"), 4 * (6 * 27 + 6 + 13 + 6 * 3 * 4 + 3));
  EXPECT_FALSE(fs::exists("out/run_iter_2.caffemodel"));

  succeed(
      "caffe time -model net.prototxt -phase TEST -iterations 1 -avoid_kernels direct -json "
      "t.json");
  const Timings forward = read_runs("t.json").at(0);
  EXPECT_EQ(forward.work.at("step"), "forward");
  EXPECT_THAT(forward.layers.at(1).fused, ElementsAre("bn", "relu"));
  EXPECT_THAT(forward.layers.at(1).kernels, ::testing::Not(::testing::Contains("direct")));
  expect_refusal("caffe time -model net.prototxt -avoid_kernels fast", {"\"fast\"", "winograd"});
  expect_refusal("caffe time -model net.prototxt -json images", {"images", "Is a directory"});
}

TEST_F(Reports, TheLoaderIsFlaggedOnlyForWaitsOrForTakingCores) {
  const auto verdict = [](double wait, double cores) {
    return render_text(describe(
        {.work = {{"step", "training"}, {"input", "1"}},
         .environment = {{"device", "CPU"}, {"threads", "4"}},
         .step_ms = {10 + wait},
         .loader_cores = cores,
         .layers = {{.name = "conv", .forward_ms = {4}, .backward_ms = {6}},
                    {.type = TimedLayer::kDataWait, .forward_ms = {wait}, .backward_ms = {0}}}}));
  };
  EXPECT_THAT(verdict(0.1, 0.3), HasSubstr("The loader is not the limit"));
  EXPECT_TRUE(mentions(verdict(10, 4),
                       {"The loader is the limit", "50% of the time", "LMDB", "-cache_mb"}));
  EXPECT_THAT(verdict(0.1, 2), HasSubstr("takes cores"));
}

TEST_F(Reports, TracesHaveATrackForEachKindOfWork) {
  const std::string tracks =
      "sorted(e['args']['name'] for e in file['traceEvents'] if e['name'] == 'thread_name')";
  succeed("caffe time -model net.prototxt -iterations 2 -threads 1 -trace time.json");
  EXPECT_EQ(from_json("time.json", tracks),
            "['backward', 'copies', 'forward', 'loader data 0', 'wait for data']");
  train("-threads 1 -trace train.json");
  EXPECT_TRUE(mentions(from_json("train.json", tracks),
                       {"'loader data (test) 0'", "'solver'", "'update'"}));
  EXPECT_EQ(from_json("train.json",
                      "sum(e['name'] == 'update' and e['dur'] >= 0 for e in file['traceEvents'])"),
            "6");
}

TEST_F(Reports, NamesStayText) {
  edit("net.prototxt", "name: \"conv\"", R"(name: "</script><b>\"&\\\033\377")");
  edit("net.prototxt", "top: \"acc\"", "top: \"</script><b>\"");
  const std::string said = succeed(
      "caffe time -model net.prototxt -iterations 1 -json t.json -trace trace.json -report t.html "
      "2>/dev/null");
  EXPECT_THAT(said, Not(HasSubstr("\033")));
  const std::string name = R"(('</script><b>"&\\\033\ufffd'))";
  EXPECT_EQ(from_json("t.json", "file['layers'][1]['name'] == " + name), "True");
  EXPECT_EQ(from_json("trace.json", "any(e['name'] == " + name + " for e in file['traceEvents'])"),
            "True");
  succeed(
      "caffe compare t.json t.json -report c.html && caffe summary -model net.prototxt -dot "
      "net.dot");
  train("-report train.html");
  for (const char* page : {"t.html", "c.html", "train.html"}) {
    EXPECT_THAT(read_file(page),
                ::testing::AllOf(Not(HasSubstr("</script><b>")), HasSubstr("&#60;/script&#62;")))
        << page;
  }
  EXPECT_THAT(read_file("net.dot"), HasSubstr(R"(label="</script><b>\"&amp;\\?)"));
}

TEST_F(Reports, TheTrainingPageHasTheLogsFiguresAndSurvivesResuming) {
  const auto points = [](const std::string& chart) {
    write_file("data.json", page_data(read_file("page.html")));
    return from_json("data.json",
                     concat("*[c['points'] for c in file if c['chart'] == '", chart, "']"));
  };
  const std::string log = train("-report page.html");
  EXPECT_TRUE(mentions(read_file("page.html"), {"Finished at iteration 6.", "Training loss",
                                                "Test: m, class IoU", "class 2"}));
  EXPECT_THAT(read_file("page.html"), Not(HasSubstr("refresh")));
  EXPECT_NEAR(logged(points("Test: acc"), "[6.0, "), logged(log, "acc = "), 1e-5);
  EXPECT_NEAR(logged(points("Training loss"), "[3.0, "), logged(log, "iters), loss = "), 1e-5);
  const std::string whole = points("Test: m, class IoU") + points("Training loss");
  train("-report page.html -snapshot out/run_iter_2.solverstate");
  EXPECT_EQ(points("Test: m, class IoU") + points("Training loss"), whole);

  edit("net.prototxt", "scale: 0.01", "scale: 1e38");
  EXPECT_EQ(shell("caffe train -solver solver.prototxt -report page.html").status, 1);
  EXPECT_THAT(read_file("page.html"), HasSubstr("Failed: "));
}

TEST_F(Reports, SummaryCountsWithoutRunning) {
  const std::string said =
      succeed("caffe summary -model net.prototxt -synthetic 2,3,20,10 -dot net.dot | tr -s ' '");
  EXPECT_TRUE(mentions(
      said, {" conv Convolution 2x6x10x5 168 16,200\n", " up Deconvolution 2x3x20x10 75 7,200\n",
             " (total) 256 23,400\n", "activations"}));
  EXPECT_TRUE(mentions(read_file("net.dot"), {"digraph", "Convolution 6x3x3x3", "n0 -> n1"}));
  EXPECT_THAT(
      succeed(
          R"(caffe summary -model "$SOURCE/models/reference/train_val.prototxt" -synthetic 4000,3,72,72)"),
      HasSubstr(" GB"));
}

TEST_F(Reports, SummaryNeedsNoMemoryForTheWeights) {
  write_file(
      "big.prototxt",
      input("x", {1, 1 << 20}) +
          layer("InnerProduct", "x", "y",
                "inner_product_param { num_output: 500000 bias_term: false } loss_weight: 1"));
  EXPECT_TRUE(mentions(succeed("caffe summary -model big.prototxt | tr -s ' '"),
                       {" 524,288,000,000 ", "weights 2097.2 GB", "gradients 2097.2 GB"}));
}

TEST_F(Reports, ALongCellDoesNotWidenTheOtherRows) {
  const std::string long_name(200, 'x');
  EXPECT_EQ(render_text({"T", {Table{{"a", "b"}, {{{"one", "1"}}, {{long_name, "2"}}}}}}),
            "T\n  a    b\n  one  1\n  " + long_name + "  2\n");
}

}  // namespace
}  // namespace caffe::testing
