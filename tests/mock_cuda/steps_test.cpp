// What the back end asks of a GPU in a training step, counted by mock CUDA.
#include <glog/logging.h>

#include <regex>

#include "caffe/caffe.hpp"
#include "format/stored.hpp"
#include "mock_cuda/machine.hpp"
#include "runtime/gpu.hpp"
#include "runtime/runtime.hpp"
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
    EXPECT_EQ(counts.timings, 0);
    EXPECT_EQ(counts.allocations, 0);
  }
}

TEST_F(MockCudaSteps, TheSearchGivesDeconvolutionToCudnnWhereOurKernelIsSlower) {
  write_reference(1, 4);
  controls().depthwise_cost = 5;
  EXPECT_EQ(count_steps().library_calls, 16 * 3 - 1 + 3 * 2);
}

TEST_F(MockCudaSteps, EngineCaffeChoosesOnlyOurDepthwiseKernel) {
  write_reference(1, 4);
  controls().depthwise_cost = 5;
  write_file("net.prototxt", std::regex_replace(read_file("net.prototxt"), std::regex("num_output"),
                                                "engine: CAFFE num_output"));
  EXPECT_EQ(count_steps().library_calls, 16 * 3 - 1);
}

TEST_F(MockCudaSteps, AStepHasFewKernelsOfOurs) {
  write_reference(1, 4);
  for (const Precision precision : {Precision::kTf32, Precision::kBf16}) {
    const int kernels = count_steps({precision}).kernels;
    RecordProperty(precision == Precision::kTf32 ? "tf32" : "bf16", kernels);
    EXPECT_LE(kernels, 140);
  }
}

TEST_F(MockCudaSteps, ADetectorKeepsItsGraphWhileTheNumberOfBoxesChanges) {
  std::string list;
  for (int i = 0; i < 4; ++i) {
    std::string boxes;
    for (int object = 0; object < i * i; ++object) boxes += "1 1 1 5 6\n";
    write_file(concat(i, ".txt"), boxes);
    list += concat("images/", i, ".png ", i, ".txt\n");
  }
  write_file("objects.txt", list);
  const auto head = [](const char* name, int outputs) {
    return layer("Convolution", "data", name,
                 concat("convolution_param { kernel_size: 8 num_output: ", outputs, " }"));
  };
  write_file("net.prototxt",
             layer("AnnotatedData", "", "data",
                   "top: 'label' data_param { source: 'objects.txt' batch_size: 1 }") +
                 head("loc", 4) + head("conf", 2) +
                 layer("PriorBox", "loc data", "priors", "prior_box_param { min_size: 4 }") +
                 layer("MultiBoxLoss", "loc conf priors label", "loss",
                       "multibox_loss_param { num_classes: 2 }"));
  write_file("solver.prototxt",
             "net: 'net.prototxt' base_lr: 1e-6 lr_policy: 'fixed' max_iter: 99");
  const Counts counts = count_steps({}, 3, 8);
  EXPECT_EQ(counts.graph_launches, 8);
  EXPECT_EQ(counts.captures, 0);
  EXPECT_EQ(counts.launches, 0);
  EXPECT_EQ(counts.waits, 0);
  EXPECT_EQ(counts.allocations, 0);
}

class Warnings final : public google::LogSink {
 public:
  Warnings() { google::AddLogSink(this); }
  ~Warnings() override { google::RemoveLogSink(this); }
  void send(google::LogSeverity severity, const char*, const char*, int,
            const google::LogMessageTime&, const char* text, std::size_t size) override {
    if (severity == google::GLOG_WARNING) lines.emplace_back(text, size);
  }

  std::vector<std::string> lines;
};

TEST_F(MockCudaSteps, EachRefusalEndsInTheRightResultAndOneWarning) {
  using mock_cuda::Refusal;
  write_file(
      "net.prototxt",
      layer("ImageLabelListData", "", "data",
            "top: 'label' image_label_data_param { batch_size: 2 image_list_path: 'images.txt' "
            "label_list_path: 'labels.txt' }") +
          layer("Convolution", "data", "a",
                "convolution_param { num_output: 8 kernel_size: 3 pad: 1 weight_filler { type: "
                "'msra' } }") +
          layer("BatchNorm", "a", "b") +
          layer(
              "Convolution", "b", "c",
              "convolution_param { num_output: 7 kernel_size: 1 weight_filler { type: 'msra' } }") +
          layer("SoftmaxWithLoss", "c label", "loss"));
  write_file("solver.prototxt",
             "net: 'net.prototxt' base_lr: 0.01 lr_policy: 'fixed' max_iter: 6 random_seed: 1 "
             "snapshot_prefix: 'run'");
  const auto train = [](const RunOptions& options) {
    Solver("solver.prototxt", {.run = options}).solve();
    return read_caffemodel("run_iter_6.caffemodel").layers.at(1).blobs.at(0);
  };
  const Array expected = train({});
  for (const auto& [refusal, message] : {std::pair(Refusal::kCapture, "call by call"),
                                         {Refusal::kCallInCapture, "call by call"},
                                         {Refusal::kInstantiation, "call by call"},
                                         {Refusal::kEngine, "another kernel"},
                                         {Refusal::kWorkspace, "another kernel"}}) {
    controls() = {.refusal = refusal};
    const Warnings warnings;
    EXPECT_TRUE(close(train({.gpu = 0}), expected, 1e-3)) << message;
    EXPECT_THAT(warnings.lines, ElementsAre(HasSubstr(message)));
  }
  for (const char* family : {"graphs", "branches", "cudnn"}) {
    controls() = {};
    RunOptions options{.gpu = 0, .on_gpu = {Precision::kFp32}};
    options.avoided_kernels = {family};
    EXPECT_TRUE(close(train(options), expected, 1e-4)) << family;
    EXPECT_EQ(controls().counts.graph_launches == 0, options.avoided_kernels[0] == "graphs");
    EXPECT_EQ(controls().counts.library_calls == 0, options.avoided_kernels[0] == "cudnn");
  }
}

TEST_F(MockCudaSteps, AReluIsFusedOnlyIfItPassesNanOn) {
  const std::string text =
      input("x", {1, 4, 5, 5}) +
      layer("Convolution", "x", "y", "convolution_param { num_output: 4 kernel_size: 3 }") +
      layer("ReLU", "y", "z");
  std::vector<int> kernels;
  for (const bool keeps_nan : {true, false}) {
    controls() = {.relu_keeps_nan = keeps_nan};
    const Runtime runtime({.gpu = 0});
    TestNet net(text, runtime.context());
    net.randomize();
    net.forward(0);
    net.get("z");
    net.set("x", {{1, 4, 5, 5}, std::vector(100, NAN)});
    controls().counts = {};
    net.forward(0);
    EXPECT_THAT(net.get("z").values, ::testing::Each(::testing::IsNan()));
    kernels.push_back(controls().counts.kernels);
  }
  EXPECT_LT(kernels[0], kernels[1]);
}

TEST_F(MockCudaSteps, TwoGpusTakeTurnsInOneThread) {
  const std::string text =
      "force_backward: true\n" + input("x", {1, 4, 5, 5}) +
      layer("Convolution", "x", "y", "convolution_param { num_output: 4 kernel_size: 3 }") +
      layer("InnerProduct", "y", "z", "inner_product_param { num_output: 2 }");
  const Runtime first({.gpu = 0});
  const Runtime second({.gpu = 1});
  TestNet a(text, first.context());
  TestNet b(text, second.context());
  a.randomize();
  b.randomize();
  a.forward(0);
  b.forward(0);
  EXPECT_EQ(a.get("z").values, b.get("z").values);
  EXPECT_EQ(a.everything().back().values, b.everything().back().values);
}

TEST_F(MockCudaSteps, AHostThatRunsAheadIsHeldBackBeforeItOverwritesABatch) {
  write_reference(1, 4);
  controls().lagging = true;
  const Counts counts = count_steps({}, 9, 4);
  EXPECT_GT(counts.waits, 0);
  EXPECT_EQ(counts.allocations, 0);
}

TEST_F(MockCudaSteps, LimitsExcludeEngines) {
  write_reference(1, 4);
  for (const GpuOptions& options :
       {GpuOptions{}, {.deterministic = true}, {.workspace_bytes = 1 << 20}}) {
    controls().counts = {};
    const Counts counts = count_steps(options, 0);
    EXPECT_EQ(counts.unrepeatable_calls > 0,
              !options.deterministic && options.workspace_bytes > 1 << 20);
    EXPECT_EQ(counts.timings > 0, !options.deterministic);
  }
}

TEST_F(MockCudaSteps, OurKernelsStepInWhereCudnnOffersNothing) {
  write_reference(1, 4);
  controls().has_frugal_engine = false;
  const Counts counts = count_steps({.workspace_bytes = 0});
  EXPECT_EQ(counts.library_calls, 0);
  EXPECT_EQ(counts.graph_launches, 1);
}

TEST_F(MockCudaSteps, TheLimitsOfAGpuAreNamedAsItOpens) {
  const auto refusal = [](const mock_cuda::Controls& machine, const GpuOptions& options = {}) {
    controls() = machine;
    return error_of([&] { open_gpu(0, options); });
  };
  EXPECT_TRUE(mentions(refusal({.compute_capability = 75}, {Precision::kBf16}),
                       {"capability 7.5", "bf16 needs"}));
  EXPECT_TRUE(mentions(refusal({.compute_capability = 70}), {"capability 7.0", "cuDNN 9.11"}));
  EXPECT_TRUE(mentions(refusal({.compute_capability = 61, .has_code = false}),
                       {"capability 6.1", "7.5, 9.0", "CUDA_ARCH=61"}));
  EXPECT_THAT(refusal({.cudnn_cuda_version = 11080}), HasSubstr("is for CUDA 11"));
  controls() = {.compute_capability = 75};
  EXPECT_THAT(open_gpu(0, {})->name(), HasSubstr("fp32"));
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
