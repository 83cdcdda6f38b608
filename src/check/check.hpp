// `caffe check`: finds every problem in a net, its solver and its data, without training.
#pragma once

#include <iosfwd>

#include "check/preview.hpp"
#include "solver/solver_nets.hpp"

namespace caffe {

class Checker {
 public:
  /// Class histograms go to `out`, and samples to the `preview`, if there is one.
  Checker(NetContext context, std::vector<std::string> weights, std::string class_names_file,
          Preview* preview, std::ostream& out);

  void check_solver(const std::string& path, const NetVariant& variant);
  /// Checks the net in each phase that it has.
  void check_model(const std::string& path, NetVariant variant);

  const std::vector<std::string>& problems() const { return problems_.messages(); }

 private:
  struct Nets {
    std::unique_ptr<Executor> train;
    std::vector<std::unique_ptr<Executor>> tests;
  };

  Nets check_nets(const std::optional<NetDescription>& train,
                  const std::vector<SolverNets::Test>& tests, bool needs_loss);
  std::unique_ptr<Executor> check_net(const NetDescription& description, const char* role,
                                      const NetContext& context, const ExecutorOptions& options);

  void print_histogram(const Node& source, const LabelHistogram& histogram, const char* role);

  Problems problems_;
  NetContext context_, test_context_;
  std::vector<std::string> weights_;
  ShapeMismatch mismatch_ = ShapeMismatch::kFail;
  std::string class_names_file_;
  ClassNames names_;
  Preview* preview_;
  std::ostream& out_;
};

}  // namespace caffe
