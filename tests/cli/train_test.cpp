#include "caffe/caffe.hpp"
#include "cli/project.hpp"
#include "format/stored.hpp"

namespace caffe::testing {
namespace {

using Train = Project;
using ::testing::ContainsRegex;

bool same_file(const std::string& a, const std::string& b) { return read_file(a) == read_file(b); }

TEST_F(Train, LogsInCaffesWords) {
  const std::string log = train();
  for (const std::string& line : split(log, '\n')) {
    EXPECT_THAT(line,
                ContainsRegex(R"(^I[0-9]{4} [0-9:]{8}\.[0-9]{6} +[0-9]+ [a-z_]+\.cpp:[0-9]+\] )"));
  }
  EXPECT_TRUE(mentions(
      log,
      {"] Solving small\n", "] Learning Rate Policy: step\n", "] Iteration 0, Testing net (#0)\n",
       "]     Test net output #0: acc = ", "]     Train net output #0: loss = ", " (* 1 = ",
       "] Iteration 3, lr = 0.1\n", "Test net output Class IoU #3: m class 2 = ",
       "] Snapshotting to binary proto file out/run_iter_2.caffemodel\n",
       "] Snapshotting solver state to binary proto file out/run_iter_6.solverstate\n",
       "] Iteration 6, loss = ", "] Optimization Done.\n"}));
  EXPECT_THAT(log, ContainsRegex(
                       R"(Iteration 3 \([0-9.e+]+ iter/s, [0-9.e-]+s/3 iters\), loss = [0-9.]+)"));
  EXPECT_NEAR(logged(log, "iou = "), logged(log, "Mean IoU #3: m = "), 1e-5);
  EXPECT_LT(split(log.substr(0, log.find("Solving")), '\n').size(), 5);
}

TEST_F(Train, ATerminalGetsAProgressBar) {
  edit("solver.prototxt", "max_iter: 6", "max_iter: 20");
  const std::string shown = succeed(
      R"(python3 -c 'import pty; pty.spawn(["caffe", "train", "-solver", "solver.prototxt"])' </dev/null)");
  EXPECT_TRUE(mentions(shown, {"/20  ", " images/s  ", " left", "Optimization Done."}));
}

TEST_F(Train, ResumingGivesTheSameWeightsBitForBit) {
  edit("solver.prototxt", "random_seed: 5", "iter_size: 2");  // the drawn seed must be saved too
  train();
  fs::rename("out", "moved");
  train("-snapshot moved/run_iter_2.solverstate");
  EXPECT_FALSE(fs::exists("out/run_iter_2.caffemodel"));
  EXPECT_TRUE(same_file("out/run_iter_6.caffemodel", "moved/run_iter_6.caffemodel"));
}

TEST_F(Train, ATestNetDoesNotChangeTheResult) {
  train();
  fs::rename("out", "tested");
  edit("solver.prototxt", "test_iter: 6 test_interval: 3", "");
  train();
  EXPECT_TRUE(same_file("out/run_iter_6.caffemodel", "tested/run_iter_6.caffemodel"));
}

TEST_F(Train, ATestNetCostsLittleMemory) {
  edit("net.prototxt", "crop_size: 12", "crop_size: 16");
  edit("net.prototxt", "scale_min: 0.8", "scale_min: 1");
  edit("net.prototxt", "{ mean_value: 128 scale: 0.01 }\n  image_label_data_param {",
       "{ crop_size: 16 } image_label_data_param { batch_size: 4");
  edit("net.prototxt", "num_output: 6", "num_output: 20000");
  edit("solver.prototxt", "base_lr: 0.1", "base_lr: 0");
  const auto peak = [] {
    return logged(
        succeed(
            R"(python3 -c 'import os, resource as r; assert os.system("caffe train -solver solver.prototxt") == 0; print("peak", r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)')"),
        "peak ");
  };
  const double with_test = peak();
  edit("solver.prototxt", "test_iter: 6 test_interval: 3", "");
  EXPECT_LT(with_test, 1.1 * peak());
}

TEST_F(Train, TestCommandRepeatsTheSolversScores) {
  const std::string during = train();
  const std::string after = succeed(
      "caffe.bin test -model net.prototxt -weights out/run_iter_6.caffemodel -iterations 6");
  EXPECT_TRUE(mentions(after, {"Running for 6 iterations.", "Batch 5, acc = ", "] Loss: "}));
  for (const char* label : {"acc = ", "iou = ", "loss = "})
    EXPECT_EQ(logged(after, label), logged(during, label)) << label;
}

TEST_F(Train, FineTuningWarnsOfLayersWithoutWeights) {
  train();
  edit("net.prototxt", "name: \"up\"", "name: \"up2\"");
  EXPECT_TRUE(mentions(train("-weights out/run_iter_6.caffemodel"),
                       {"Finetuning from", "no weights", "\"up2\""}));
}

TEST_F(Train, StagesSelectLayers) {
  write_file("net.prototxt", read_file("net.prototxt") + R"(
    layer { name: "a" type: "TanH" bottom: "loss" top: "from_flag" include { stage: "flag" } }
    layer { name: "b" type: "TanH" bottom: "loss" top: "from_state" include { stage: "state" } })");
  edit("solver.prototxt", "display", "test_state { stage: 'state' } display");
  const std::string log = train("-stage flag");
  EXPECT_TRUE(mentions(log, {"Train net output #0: from_flag", "Test net output #1: from_state"}));
}

TEST_F(Train, SignalsSnapshotAndStop) {
  edit("solver.prototxt", "max_iter: 6", "max_iter: 100000000");
  edit("solver.prototxt", "snapshot: 2", "");
  for (const char* stop : {"INT", "TERM"}) {
    const std::string log =
        succeed(concat(R"(rm -rf out log; caffe train -solver solver.prototxt 2>log & job=$!
      await() { for i in $(seq 600); do grep -qs "$1" log && return; sleep 0.05; done; kill -9 $job; }
      await 'lr = '; kill -HUP $job; await solverstate; kill -)",
                       stop, " $job; wait $job && cat log"));
    EXPECT_THAT(log, HasSubstr("Optimization stopped early."));
    const auto last = static_cast<Index>(logged(log, "out/run_iter_"));
    EXPECT_EQ(read_solverstate(concat("out/run_iter_", last, ".solverstate")).iteration, last);
  }
}

TEST_F(Train, ABadImageMidwayCostsNoFinishedIteration) {
  edit("net.prototxt", "batch_size: 4 shuffle: true", "batch_size: 1");
  edit("solver.prototxt", "test_iter: 6 test_interval: 3", "");
  write_file("images/3.png", read_file("images/3.png").substr(0, 100));
  expect_refusal("caffe train -solver solver.prototxt",
                 {"layer \"data\"", "images/3.png (images.txt:4)", "cut short"});
  EXPECT_EQ(read_solverstate("out/run_iter_3.solverstate").iteration, 3);
}

TEST_F(Train, AFailedSnapshotLeavesNoFile) {
  expect_refusal("ulimit -f 1; caffe train -solver solver.prototxt",
                 {"out/run_iter_2.caffemodel", "File too large"});
  EXPECT_TRUE(fs::is_empty("out"));
}

TEST_F(Train, DivergenceNamesTheLayerAndSavesNothing) {
  edit("net.prototxt", "scale: 0.01", "scale: 1e38");
  expect_refusal("caffe train -solver solver.prototxt", {"layer \"data\"", "NaN", "iteration 0"});
  EXPECT_TRUE(fs::is_empty("out"));
}

TEST_F(Train, TheLibraryStepsAsTheProgramDoes) {
  train("-threads 1");
  Solver solver("solver.prototxt", {.run = {.threads = 1}});
  EXPECT_GT(solver.step(), 0);
  solver.solve([](const TrainingProgress& progress) {
    return progress.iteration == 4 ? SolverAction::kStop : SolverAction::kContinue;
  });
  EXPECT_EQ(solver.iteration(), 4);
  solver.solve();
  solver.save_weights("mine.caffemodel");
  fs::remove_all("out");
  train("-threads 1");
  EXPECT_TRUE(same_file("mine.caffemodel", "out/run_iter_6.caffemodel"));
}

TEST_F(Train, TheReferenceNetRunsUnmodified) {
  SKIP_WITHOUT_SHARED();
  write_pairs(4, 96, 96, 7);
  fs::rename("images.txt", "train_image_list.txt");
  fs::rename("labels.txt", "train_label_list.txt");
  fs::create_symlink(shared_path("nets/reference_train.prototxt"), "reference.prototxt");
  write_file("solver.prototxt",
             "net: 'reference.prototxt' base_lr: 0.05 lr_policy: 'fixed' max_iter: 3 display: 3");
  const std::string log = train();
  EXPECT_THAT(log, Not(HasSubstr("\nW")));
  EXPECT_LT(logged(log, "Iteration 3, loss = "), logged(log, "iters), loss = "));
  EXPECT_TRUE(fs::exists("solver_iter_3.caffemodel"));
}

}  // namespace
}  // namespace caffe::testing
