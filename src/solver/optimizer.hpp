#pragma once

#include "exec/executor.hpp"
#include "solver/chunks.hpp"

namespace caffe {

/// Turns the gradients of a net's parameters into new weights, and holds the history for that.
class Optimizer {
 public:
  /// The solver's settings for the update. They are checked here, before any net is built.
  struct Rule {
    explicit Rule(const Settings& solver);
    /// How many values of history each weight has.
    int history_sets() const;

    std::string name;
    ops::UpdateRule update;
    float weight_decay;

    /// LARS or LARC: a rate for each parameter, from the norms of its weights and gradient.
    struct LocalRates {
      float eta, decay;
      bool clips;
    };
    std::optional<LocalRates> local_rates;
  };

  Optimizer(Rule rule, const Executor& net);

  /// It must be of the same type, and have local rates only if the first one had.
  void set_rule(Rule rule) { rule_ = std::move(rule); }

  /// Also clears the gradients, unless the rule keeps them.
  void update(Index iteration, double rate);

  /// A blob for each parameter, frozen ones too; AdaDelta and Adam have a second set after that.
  std::vector<Array> history() const;
  std::size_t history_bytes() const;
  int history_sets() const { return rule_.history_sets(); }
  const std::string& type() const { return rule_.name; }
  /// `type` is that of the solver whose history it is, if known.
  void restore(std::vector<Array> history, const std::string& type = {});

 private:
  void tabulate_parameters();
  const Shape& history_shape(std::size_t i) const {
    return parameters_[i % parameters_.size()]->values().shape;
  }

  Rule rule_;
  float ranks_;
  Device& device_;
  const Fault* fault_;
  std::vector<ParameterPointer> parameters_;
  std::vector<OwnedTensor> history_;  // with no memory where the parameter is frozen
  OwnedTensor squared_norm_;
  Chunks chunks_;
  Buffer chunk_norms_;
};

}  // namespace caffe
