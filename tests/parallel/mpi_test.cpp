// Ranks under a real mpirun, on the CPU.
#include "core/host_limits.hpp"
#include "parallel/ranks_project.hpp"

namespace caffe::testing {
namespace {

class Mpi : public WithRanks {
 protected:
  void SetUp() override {
    WithRanks::SetUp();
    if (!fs::exists(tool_path("../lib/libcaffe_mpi.so"))) GTEST_SKIP() << "skipped: no MPI";
  }

  static std::string on(int ranks, const std::string& flags = "") {
    const std::string command = "caffe train -solver solver.prototxt -threads 1 " + flags;
    return ranks == 1 ? command : concat(mpirun(ranks), command);
  }

  static void expect_any_number_to_agree(const std::string& flags = "") {
    const Result one = result_of(on(1, flags));
    for (const int ranks : {2, 4}) {
      const Result many = result_of(on(ranks, flags));
      EXPECT_THAT(many.log, HasSubstr(concat("each of the ", ranks, " ranks gets ")));
      expect_the_same(many, one, 1e-5);
    }
  }
};

TEST_F(Mpi, RanksGiveTheWeightsAndScoresOfOne) {
  remove_batch_norm();
  expect_any_number_to_agree();
}

TEST_F(Mpi, TheModernRecipeGivesTheResultOfOneAndResumesExactly) {
  use_modern_recipe();
  const Result one = result_of(on(1), 10);
  expect_the_same(result_of(on(2, "-sync_batch_norm -report page.html -tensorboard board"), 10),
                  one, 1e-4);
  expect_exact_resumption(on(2));
  edit("solver.prototxt", "ema_decay", "best_mode: MAX early_stopping_patience: 1 ema_decay");
  EXPECT_THAT(succeed(on(2)), HasSubstr("Early stopping at iteration"));
}

TEST_F(Mpi, ALoneRunInASlurmStepTrainsAlone) {
  EXPECT_TRUE(
      mentions(succeed("env SLURM_STEP_NUM_TASKS=4 " + on(1)), {"trains alone", "--mpi=pmix"}));
}

TEST_F(Mpi, UnboundRanksDivideTheCores) {
  const int each = available_cores(2);
  EXPECT_THAT(succeed(mpirun(2) + "--bind-to none caffe train -solver solver.prototxt"),
              HasSubstr(concat(", ", each, each == 1 ? " thread)" : " threads)")));
}

TEST_F(Mpi, FromDatabasesWithAccumulationAndClipping) {
  remove_batch_norm();
  succeed("convert_image_labels images.txt labels.txt images_lmdb labels_lmdb");
  edit("net.prototxt", "ImageLabelListData", "ImageLabelData");
  edit("net.prototxt", R"("images.txt")", "'images_lmdb' backend: LMDB");
  edit("net.prototxt", R"("labels.txt")", "'labels_lmdb'");
  edit("solver.prototxt", "display", "iter_size: 2 clip_gradients: 0.1 display");
  expect_any_number_to_agree();
}

TEST_F(Mpi, BatchNormIsPerRankUnlessSynchronized) {
  expect_any_number_to_agree("-sync_batch_norm");
  EXPECT_FALSE(same_weights(result_of(on(2)), result_of(on(1)), 1e-3));
}

// At the reference solver's rate, five steps amplify any rounding difference to 1e-4, even that of
// another thread count.
TEST_F(Mpi, TheReferenceNetWithSynchronizedBatchNorm) {
  SKIP_WITHOUT_SHARED();
  succeed(R"("$SOURCE/data/prepare_camvid.sh" "$SHARED/data/camvid" data/camvid)");
  fs::copy(source_path("models"), "models", fs::copy_options::recursive);
  write_file("solver.prototxt", read_file("models/reference/solver_lmdb.prototxt"));
  edit("solver.prototxt", "max_iter: 800", "max_iter: 5");
  edit("solver.prototxt", "base_lr: 0.05", "base_lr: 0.001");
  edit("solver.prototxt", "models/reference/lmdb", "out/run");
  const Result one = result_of(on(1));
  // Biases start at zero, so they are nothing but five gradients, which amplify rounding.
  constexpr double kForBiases = 1e-2;
  for (const int ranks : {2, 4})
    EXPECT_TRUE(same_weights(result_of(on(ranks, "-sync_batch_norm")), one, 1e-5, kForBiases))
        << ranks;
  EXPECT_FALSE(same_weights(result_of(on(2)), one, 1e-5, kForBiases));
}

TEST_F(Mpi, ReadingScoresAreMerged) {
  succeed("caffe generate_digits -train_images 8 -val_images 96 .");
  write_file("net.prototxt", read_file(source_path("models/text_lines/train_val.prototxt")));
  write_file("solver.prototxt",
             "net: 'net.prototxt' base_lr: 0 lr_policy: 'fixed' max_iter: 0 "
             "test_iter: 3 test_interval: 1 random_seed: 1");
  const double alone = logged(succeed(on(1)), "character_error_rate = ");
  EXPECT_GT(alone, 0);
  for (const int ranks : {2, 4})
    EXPECT_NEAR(logged(succeed(on(ranks)), "character_error_rate = "), alone, 1e-5);
}

TEST_F(Mpi, AllRanksPruneAlike) {
  edit("net.prototxt", "num_output: 6", "num_output: 32");
  edit("solver.prototxt", "display",
       "sparse_mode: SPARSE_UPDATE sparsity_target: 0.3 sparsity_start_factor: 0.4 "
       "sparsity_step_iter: 1 sparsity_threshold_maxratio: 1 display");
  // A snapshot is refused if the ranks' weights differ.
  const Result two = result_of(on(2, "-sync_batch_norm"));
  EXPECT_GE(std::ranges::count(two.blobs[0].values, 0.0F), 32 * 5);
  expect_the_same(two, result_of(on(1)), 1e-5);
}

TEST_F(Mpi, ASnapshotResumesAtAnotherNumberOfRanks) {
  const Result whole = result_of(on(2, "-sync_batch_norm"));
  fs::rename("out", "first");
  for (const int ranks : {1, 4}) {
    const std::string flags = "-sync_batch_norm -snapshot first/run_iter_2.solverstate";
    EXPECT_TRUE(same_weights(result_of(on(ranks, flags)), whole, 1e-5)) << ranks;
  }
}

TEST_F(Mpi, AnUnevenBatchIsRoundedUp) {
  EXPECT_TRUE(mentions(result_of(on(3)).log, {"each of the 3 ranks gets 2"}));
}

TEST_F(Mpi, ASignalToAnyRankStopsAllWithASnapshot) {
  for (const char* deed : {"pkill -TERM -n -P $job", "kill -USR1 $job"}) {
    fs::remove_all("out");
    const Outcome outcome = interrupt(on(2), deed);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr("Optimization stopped early."));
    expect_to_resume(on(2));
  }
}

TEST_F(Mpi, AKilledRankEndsTheJobWhichThenResumes) {
  EXPECT_NE(interrupt(on(2), "pkill -KILL -n -P $job").status, 0);
  expect_to_resume(on(4));
}

TEST_F(Mpi, BadDataOnOneRankEndsAllWithItsMessage) {
  edit("net.prototxt", "batch_size: 4 shuffle: true", "batch_size: 2");
  edit("solver.prototxt", "test_iter: 5 test_interval: 5", "");
  const auto expect_failure = [](const std::vector<std::string>& parts) {
    fs::remove_all("out");
    const Outcome outcome = shell(on(2));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_TRUE(mentions(outcome.output, parts));
    EXPECT_TRUE(fs::exists("out/run_iter_1.solverstate"));
  };
  save_image("labels/3.png", cv::Mat(16, 20, CV_8UC1, cv::Scalar(9)));
  expect_failure({"error: ", "label 9", "labels/3.png"});
  write_file("images/3.png", "not an image");
  expect_failure({"error: ", "images/3.png"});
}

TEST_F(Mpi, AMistakeInAFileIsToldOnce) {
  edit("net.prototxt", "num_output: 6", "num_outptu: 6");
  const Outcome outcome = shell(on(2));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("num_outptu"));
  EXPECT_EQ(outcome.output.find("error: "), outcome.output.rfind("error: "));
}

}  // namespace
}  // namespace caffe::testing
