// What the back end asks of a GPU in a training step, counted by mock CUDA.
#include <regex>

#include "caffe/caffe.hpp"
#include "mock_cuda/machine.hpp"
#include "runtime/gpu.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using mock_cuda::controls;
using mock_cuda::Counts;

class MockCudaSteps : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    controls() = {};
    write_pairs(4, 8, 8, 7);
  }

  /// The reference net on tiny images. `groups` is for the convolutions that have 4.
  static void write_reference(int batch, int groups) {
    std::string net = read_file(source_path("models/reference/train_val.prototxt"));
    net = net.substr(net.rfind("layer", net.find("\"Bias\"")));
    net = std::regex_replace(net, std::regex("group: 4\\b"), concat("group: ", groups));
    write_file("net.prototxt",
               layer("ImageLabelListData", "", "data",
                     concat("top: 'label' image_label_data_param { batch_size: ", batch,
                            " image_list_path: 'images.txt' label_list_path: 'labels.txt' }")) +
                   net);
    write_file(
        "solver.prototxt",
        "net: 'net.prototxt' base_lr: 0.01 lr_policy: 'poly' power: 1 max_iter: 99 random_seed: 1");
  }

  /// Over `steps` iterations that follow `warm_up` others.
  static Counts count_steps(const GpuOptions& options = {}, Index warm_up = 3, Index steps = 1) {
    Counts counts;
    Solver("solver.prototxt", {.run = {.gpu = 0, .on_gpu = options}})
        .solve([&](const TrainingProgress& progress) {
          if (progress.iteration == warm_up) controls().counts = {};
          counts = controls().counts;
          return progress.iteration < warm_up + steps ? SolverAction::kContinue
                                                      : SolverAction::kStop;
        });
    return counts;
  }
};

TEST_F(MockCudaSteps, AStepIsOneGraphWithNoWaitWhateverTheBatchAndGroups) {
  for (const auto& [batch, groups] : {std::pair(1, 4), {6, 4}, {1, 1}, {1, 16}}) {
    SCOPED_TRACE(concat("batch ", batch, ", groups ", groups));
    write_reference(batch, groups);
    const Counts counts = count_steps();
    EXPECT_EQ(counts.library_calls, 16 * 3 - 1);  // the first layer has no data gradient
    EXPECT_EQ(counts.graph_launches, 1);
    EXPECT_EQ(counts.launches, 0);
    EXPECT_EQ(counts.waits, 0);
    EXPECT_EQ(counts.searches, 0);
    EXPECT_EQ(counts.allocations, 0);
  }
}

TEST_F(MockCudaSteps, TheSearchGivesDeconvolutionToCudnnWhereOurKernelIsSlower) {
  write_reference(1, 4);
  controls().direct_kernel_cost = 5;
  EXPECT_EQ(count_steps().library_calls, 16 * 3 - 1 + 3 * 2);
}

TEST_F(MockCudaSteps, EngineCaffeCallsNoLibrary) {
  write_reference(1, 4);
  write_file("net.prototxt", std::regex_replace(read_file("net.prototxt"), std::regex("num_output"),
                                                "engine: CAFFE num_output"));
  EXPECT_EQ(count_steps().library_calls, 0);
}

TEST_F(MockCudaSteps, AHostThatRunsAheadIsHeldBackBeforeItOverwritesABatch) {
  write_reference(1, 4);
  controls().lagging = true;
  const Counts counts = count_steps({}, 9, 4);
  EXPECT_GT(counts.waits, 0);
  EXPECT_EQ(counts.allocations, 0);
}

TEST_F(MockCudaSteps, LimitsExcludeAlgorithms) {
  write_reference(1, 4);
  for (const GpuOptions& options :
       {GpuOptions{}, {.deterministic = true}, {.workspace_bytes = 1 << 20}}) {
    controls().counts = {};
    const Counts counts = count_steps(options, 0);
    EXPECT_EQ(counts.unrepeatable_calls > 0,
              !options.deterministic && options.workspace_bytes > 1 << 20);
    EXPECT_EQ(counts.searches > 0, !options.deterministic);
  }
}

TEST_F(MockCudaSteps, OurKernelsStepInWhereCudnnOffersNothing) {
  write_reference(1, 4);
  controls().has_frugal_algorithm = false;
  const Counts counts = count_steps({.workspace_bytes = 0});
  EXPECT_EQ(counts.library_calls, 0);
  EXPECT_EQ(counts.graph_launches, 1);
}

TEST_F(MockCudaSteps, Bf16NeedsAmpere) {
  write_reference(1, 4);
  controls().compute_capability = 7;
  EXPECT_THAT(error_of([] { count_steps({Precision::kBf16}); }), HasSubstr("compute capability 8"));
}

TEST_F(MockCudaSteps, RunningOutOfMemorySaysHowMuchAndWhatToDo) {
  write_reference(4000, 4);
  controls().capacity = 50'000'000;
  EXPECT_TRUE(mentions(error_of([] { count_steps(); }), {"net.prototxt", "out of GPU memory",
                                                         "are needed", "are free", "batch_size"}));
}

TEST(MockCudaDevices, OnlyTheSameGpuSharesMemory) {
  const std::unique_ptr<Device> first = open_gpu(0, {});
  const std::unique_ptr<Device> again = open_gpu(0, {});
  const std::unique_ptr<Device> second = open_gpu(1, {});
  EXPECT_TRUE(first->shares_memory_with(*again));
  EXPECT_FALSE(first->shares_memory_with(*second));
  EXPECT_FALSE(first->has_host_memory());
}

}  // namespace
}  // namespace caffe::testing
