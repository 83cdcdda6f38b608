// Ranks on several GPUs, real or of mock CUDA.
#include "parallel/ranks_project.hpp"

namespace caffe::testing {
namespace {

class GpuRanks : public WithRanks {
 protected:
  void SetUp() override {
    WithRanks::SetUp();
    SKIP_WITHOUT_GPU();
    if (shell("caffe device_query -gpu 1").status != 0) GTEST_SKIP() << "skipped: only one GPU";
  }

  static std::string on(const std::string& gpus, const std::string& flags = "") {
    return concat("caffe train -solver solver.prototxt -precision fp32 -gpu ", gpus, ' ', flags);
  }
};

TEST_F(GpuRanks, GiveTheWeightsAndScoresOfOne) {
  edit("solver.prototxt", "max_iter: 5", "max_iter: 10");  // so that steps are replayed
  edit("solver.prototxt", "display: 1", "display: 5");
  const auto run = [](const std::string& command) { return result_of(command, 10); };
  const Result one = run(on("1"));
  expect_the_same(run(on("0,1", "-sync_batch_norm")), one, 1e-4);
  const Result through_host = run(on("1,0", "-sync_batch_norm -avoid_kernels nccl"));
  EXPECT_THAT(through_host.log, Not(HasSubstr("by NCCL")));
  expect_the_same(through_host, one, 1e-4);
  if (fs::exists(tool_path("../lib/libcaffe_mpi.so")))
    expect_the_same(run(mpirun(2) + on("all", "-sync_batch_norm")), one, 1e-4);
}

TEST_F(GpuRanks, TheModernRecipeResumesExactly) {
  use_modern_recipe();
  expect_exact_resumption(on("0,1", "-deterministic"));
}

TEST_F(GpuRanks, AllMeansEveryOne) {
  remove_batch_norm();
  const int count = std::stoi(succeed("caffe device_query -gpu all 2>&1 | grep -c 'Device id:'"));
  edit("net.prototxt", "batch_size: 4", concat("batch_size: ", 2 * count));
  const Result all = result_of(on("all"));
  EXPECT_TRUE(mentions(all.log, {concat("each of the ", count, " ranks gets 2"), "by NCCL"}));
  expect_the_same(all, result_of(on("0")), 1e-4);
}

TEST_F(GpuRanks, StopOnASignalAndEndWhenOneDies) {
  const Outcome stopped = interrupt(on("0,1"), "kill -TERM $job");
  EXPECT_EQ(stopped.status, 0) << stopped.output;
  expect_to_resume(on("0"));
  fs::remove_all("out");
  const Outcome killed = interrupt(on("0,1"), "pkill -KILL -n -P $job");
  EXPECT_EQ(killed.status, 1);
  EXPECT_THAT(killed.output, HasSubstr("rank 1 has died"));
  expect_to_resume(on("0,1"));
}

TEST_F(GpuRanks, BadInputIsNamed) {
  expect_refusal(on("0,0"), {"GPU 0 twice"});
  expect_refusal(on("0,99"), {"99"});
  edit("net.prototxt", "batch_size: 4 shuffle: true", "batch_size: 2");
  edit("solver.prototxt", "display: 1 test_iter: 5 test_interval: 5", "");
  save_image("labels/3.png", cv::Mat(16, 20, CV_8UC1, cv::Scalar(9)));
  expect_refusal(on("0,1"), {"label 9", "labels/3.png"});
  EXPECT_TRUE(fs::exists("out/run_iter_1.solverstate"));
}

}  // namespace
}  // namespace caffe::testing
