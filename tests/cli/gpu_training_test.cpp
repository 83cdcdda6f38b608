// The commands on a GPU, or on mock CUDA, compared with the same commands on the CPU.
#include "cli/project.hpp"
#include "format/stored.hpp"

namespace caffe::testing {
namespace {

class GpuTraining : public Project {
 protected:
  // Long stretches without a wait, so that most steps are replays, each with a rate of its own.
  void SetUp() override {
    Project::SetUp();
    SKIP_WITHOUT_GPU();
    write_file("solver.prototxt", R"(net: "net.prototxt"
      base_lr: 0.05 lr_policy: "poly" power: 1 momentum: 0.9 weight_decay: 0.001 clip_gradients: 0.5
      max_iter: 24 display: 12 average_loss: 5 test_iter: 6 test_interval: 12
      snapshot_prefix: "out/run" random_seed: 5)");
  }

  static Array all_weights(const std::string& path = "out/run_iter_24.caffemodel") {
    return weights_in(path);
  }

  static void expect_the_cpus_result(const std::string& flags, double tolerance) {
    const std::string on_cpu = train("-cpu");
    const Array expected = all_weights();
    fs::remove_all("out");
    const std::string on_gpu = train(device_flags() + flags);
    EXPECT_THAT(on_gpu, HasSubstr("on GPU "));
    EXPECT_TRUE(close(all_weights(), expected, tolerance)) << flags;
    for (const char* label : {"iters), loss = ", "Iteration 24, loss = "})
      EXPECT_NEAR(logged(on_gpu, label), logged(on_cpu, label), tolerance) << label;
  }
};

TEST_F(GpuTraining, GivesTheCpusWeightsAndStatistics) {
  expect_the_cpus_result("", 1e-4);
  expect_the_cpus_result(" -nooptimize -workspace_mb 0", 1e-4);
  edit("solver.prototxt", "momentum: 0.9", "type: 'Adam' delta: 0.01 momentum: 0.9 iter_size: 2");
  expect_the_cpus_result("", 1e-4);
}

TEST_F(GpuTraining, LowerPrecisionsStayNear) {
  expect_the_cpus_result(" -precision tf32", 1e-2);
  expect_the_cpus_result(" -precision bf16", 3e-2);
}

TEST_F(GpuTraining, EveryNameForDeconvolutionGivesTheSame) {
  edit("net.prototxt", "\"Deconvolution\"", "\"CuDNNDeconvolution\"");
  edit("net.prototxt", "kernel_size: 2", "kernel_size: 2 engine: CUDNN");
  expect_the_cpus_result("", 1e-4);
  edit("net.prototxt", "engine: CUDNN", "engine: CAFFE");
  expect_the_cpus_result("", 1e-4);
}

TEST_F(GpuTraining, DeterministicRunsRepeatAndResumeExactly) {
  edit("solver.prototxt", "display", "snapshot: 7 display");
  const std::string flags = device_flags() + " -precision tf32 -deterministic";
  train(flags);
  fs::rename("out", "first");
  train(flags + " -snapshot first/run_iter_7.solverstate");
  EXPECT_TRUE(close(all_weights(), all_weights("first/run_iter_24.caffemodel"), 0));
}

TEST_F(GpuTraining, TheModernRecipeGivesTheCpusResultAndResumesExactly) {
  use_modern_recipe();
  edit("solver.prototxt", "max_epochs: 5 display: 1", "max_epochs: 12 display: 12");
  expect_the_cpus_result("", 1e-4);
  expect_exact_resumption("caffe train -solver solver.prototxt -deterministic" + device_flags());
}

TEST_F(GpuTraining, TheSolverAndTheNetChooseDeviceAndPrecision) {
  edit("solver.prototxt", "display",
       concat("solver_mode: GPU device_id: ", *test_options(1).gpu, " display"));
  EXPECT_THAT(train(), HasSubstr(", tf32)"));
  edit("net.prototxt", "layer", "default_forward_type: FLOAT16 layer");
  EXPECT_TRUE(mentions(train(), {"net.prototxt:2: FLOAT16 selects bf16", ", bf16)"}));
  EXPECT_TRUE(mentions(train("-precision fp32"), {"FLOAT16 has no effect on GPU", ", fp32)"}));
  EXPECT_THAT(train("-cpu"), HasSubstr("FLOAT16 has no effect on CPU"));
}

TEST_F(GpuTraining, ABadLabelFoundLateIsNamedAndTheLastGoodIterationSaved) {
  edit("net.prototxt", "batch_size: 4 shuffle: true", "batch_size: 1");
  edit("solver.prototxt", "lr_policy: \"poly\" power: 1",
       "lr_policy: 'multistep' gamma: 0.5 stepvalue: [2, 8]");
  edit("solver.prototxt", "test_iter: 6 test_interval: 12", "");
  save_image("labels/4.png", cv::Mat(16, 20, CV_8UC1, cv::Scalar(9)));
  expect_refusal("caffe train -solver solver.prototxt", {"label 9", "labels/4.png"});
  fs::rename("out", "on_cpu");
  expect_refusal("caffe train -solver solver.prototxt" + device_flags(),
                 {"label 9", "labels/4.png"});
  EXPECT_TRUE(
      close(all_weights("out/run_iter_4.caffemodel"), all_weights("on_cpu/run_iter_4.caffemodel")));
  EXPECT_EQ(read_solverstate("out/run_iter_4.solverstate").schedule_step, 1);
}

TEST_F(GpuTraining, DivergenceFoundLateNamesItsIteration) {
  edit("solver.prototxt", "base_lr: 0.05", "base_lr: 1e30");
  const std::string on_cpu =
      split(shell("caffe train -solver solver.prototxt").output, '\n').back();
  ASSERT_THAT(on_cpu, HasSubstr("at iteration "));
  expect_refusal("caffe train -solver solver.prototxt" + device_flags(),
                 {on_cpu.substr(on_cpu.find("at iteration "))});
}

TEST_F(GpuTraining, TheOtherCommandsRun) {
  train();
  const std::string files = " -model net.prototxt -weights out/run_iter_24.caffemodel";
  const std::string test = "caffe test -iterations 6" + files;
  EXPECT_NEAR(logged(succeed(test + device_flags()), "Loss: "), logged(succeed(test), "Loss: "),
              1e-4);
  succeed("caffe predict -output cpu images/0.png" + files);
  succeed("caffe predict -output gpu images/0.png" + files + device_flags());
  EXPECT_LE(cv::countNonZero(load_labels("cpu/0_labels.png") != load_labels("gpu/0_labels.png")),
            1);
  const std::string timed = succeed("caffe time -iterations 3" + files + device_flags());
  EXPECT_GT(logged(timed, "Average Forward-Backward: "), 0);
  EXPECT_GT(logged(timed, "conv\tbackward: "), 0);
  EXPECT_TRUE(mentions(succeed("caffe device_query -gpu all"),
                       {"Device id:", "Name:", "Major revision number:"}));
}

}  // namespace
}  // namespace caffe::testing
