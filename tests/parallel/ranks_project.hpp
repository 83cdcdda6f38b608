#pragma once

#include <regex>

#include "cli/project.hpp"

namespace caffe::testing {

/// The project, with labels that are void in unequal amounts, so that normalizers differ by rank.
class WithRanks : public Project {
 protected:
  void SetUp() override {
    Project::SetUp();
    for (int i = 0; i < 6; ++i) {
      cv::Mat labels = load_labels(concat("labels/", i, ".png"));
      labels.rowRange(0, 2 * i + 1) = 255;
      save_image(concat("labels/", i, ".png"), labels);
    }
    write_file("net.prototxt",
               std::regex_replace(read_file("net.prototxt"), std::regex("top: .(acc|iou|m)\""),
                                  "$& accuracy_param { ignore_label: 255 }"));
    edit("net.prototxt", R"(top: "loss")", R"(top: "loss" loss_param { ignore_label: 255 })");
    edit("solver.prototxt", "max_iter: 6", "max_iter: 5");
    edit("solver.prototxt", "display: 3 test_iter: 6 test_interval: 3",
         "display: 1 test_iter: 5 test_interval: 5");
  }

  static void remove_batch_norm() {
    edit("net.prototxt", R"(type: "BatchNorm")", R"(type: "Scale")");
  }

  static std::string mpirun(int ranks) {
    return concat("mpirun --allow-run-as-root --oversubscribe --mca btl self,vader -n ", ranks,
                  ' ');
  }

  struct Result {
    std::string log;
    std::vector<Array> blobs;
  };

  static Result result_of(const std::string& command, int iteration = 5) {
    fs::remove_all("out");
    Result result{succeed(command)};
    for (const LayerWeights& layer :
         read_caffemodel(concat("out/run_iter_", iteration, ".caffemodel")).layers)
      result.blobs.insert(result.blobs.end(), layer.blobs.begin(), layer.blobs.end());
    return result;
  }

  /// Blob by blob, so that large variances do not widen the tolerance of small weights. A blob
  /// below 1 may differ by `tolerance`, but by no more than `max_relative` of its own scale.
  static ::testing::AssertionResult same_weights(const Result& many, const Result& one,
                                                 double tolerance, double max_relative = 0) {
    for (std::size_t i = 0; i < one.blobs.size(); ++i) {
      const double min_scale = std::min(1.0, max_abs(one.blobs[i]) * max_relative / tolerance);
      if (auto verdict = close(many.blobs.at(i), one.blobs[i], tolerance, min_scale); !verdict)
        return verdict << ", in blob " << i;
    }
    return ::testing::AssertionSuccess();
  }

  static void expect_the_same(const Result& many, const Result& one, double tolerance) {
    EXPECT_TRUE(same_weights(many, one, tolerance));
    for (const char* label : {"iters), loss = ", "acc = ", "iou = "})
      EXPECT_NEAR(logged(many.log, label), logged(one.log, label), 1e-4) << label;
    const std::size_t done = many.log.find("Optimization Done.");
    EXPECT_EQ(done, many.log.rfind("Optimization Done.")) << "only rank 0 logs";
  }

  /// Starts a long job as $job, waits for its first snapshot, does `deed`, and waits for the end.
  /// The ranks are the children of $job.
  static Outcome interrupt(const std::string& command, const std::string& deed) {
    write_file("solver.prototxt",
               "net: 'net.prototxt' base_lr: 0.001 lr_policy: 'fixed' "
               "max_iter: 1000000 snapshot: 20 snapshot_prefix: 'out/run'");
    return shell(concat(command,
                        " & job=$!; until [ -e out/run_iter_20.solverstate ]; do "
                        "kill -0 $job || exit 99; sleep 0.05; done; ",
                        deed, "; wait $job"));
  }

  static void expect_to_resume(const std::string& command) {
    const int reached =
        std::stoi(succeed("ls out | grep solverstate | tr -dc '0-9\n' | sort -n | tail -1"));
    edit("solver.prototxt", "max_iter: 1000000", concat("max_iter: ", reached + 3));
    EXPECT_TRUE(
        mentions(succeed(command + " -snapshot latest"),
                 {concat("Resuming from out/run_iter_", reached, "."), "Optimization Done"}));
  }
};

}  // namespace caffe::testing
