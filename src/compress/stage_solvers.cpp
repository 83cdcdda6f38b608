#include "compress/stage_solvers.hpp"

#include <cmath>

namespace caffe {
namespace {

constexpr double kFirstFraction = 0.3;
constexpr double kLastFraction = 0.95;
constexpr double kFractionStep = 0.01;
constexpr double kRampShare = 0.75;  // of the sparse stage; the rest lets the net recover
// Folding leaves the layers' weights of very different sizes, and no one rate suits them all. LARC
// moves each blob by this fraction of its norm.
constexpr double kTuningStep = 1e-4;

std::string number(double value) { return exactly(static_cast<float>(value)); }

// Every stage runs to its end, and hands on its last weights.
Settings in_iterations(const Lengths& lengths) {
  std::string fields;
  std::vector<std::string> removed{"snapshot_best", "best_mode", "early_stopping_patience"};
  for (const auto& [field, epochs] : Lengths::kFields) {
    if (!lengths.is_in_epochs(field)) continue;
    removed.emplace_back(epochs);
    fields += field == "stepvalue" ? concat(field, ": [", join(lengths.list(field), ", "), "] ")
                                   : concat(field, ": ", lengths.at_least(field, 0), ' ');
  }
  const Settings& solver = lengths.solver();
  if (solver.text("type") == "AdamW" && !solver.has("momentum")) fields += "momentum: 0.9";
  return solver.with(fields, removed);
}

}  // namespace

StageSolvers::StageSolvers(const Lengths& lengths, Recipe recipe)
    : base_(in_iterations(lengths)), recipe_(recipe) {}

Settings StageSolvers::plain(Index steps) const {
  const double stretch =
      static_cast<double>(steps) / static_cast<double>(base_.integer("max_iter"));
  const auto stretched = [&](Index length) {
    return std::llrint(static_cast<double>(length) * stretch);
  };
  std::string fields = concat("max_iter: ", steps);
  for (const Index step : base_.integers("stepvalue"))
    fields += concat(" stepvalue: ", stretched(step));
  if (const Index size = base_.integer("stepsize"); size != 0)
    fields += concat(" stepsize: ", max<Index>(1, stretched(size)));
  return base_.with(fields, {"stepvalue"});
}

// AdamW would multiply the decay by the rate, which leaves nothing of it.
Settings StageSolvers::with_l1(Index steps) const {
  return plain(steps).with(concat(R"(regularization_type: "L1" weight_decay: )",
                                  number(recipe_.l1_decay), is_adamw() ? R"( type: "Adam")" : ""));
}

Settings StageSolvers::sparse(Index steps) const {
  const double ramp = kLastFraction - kFirstFraction;
  const auto length = static_cast<double>(steps);
  // With fewer weights, a step of SGD moves the net less.
  const double rate = base_.number("base_lr") * recipe_.sparse_rate.value_or(is_adamw() ? 1 : 4);
  return with_l1(steps).with(concat(
      "sparse_mode: SPARSE_UPDATE base_lr: ", number(rate),
      " sparsity_target: ", number(recipe_.sparsity),
      " sparsity_start_factor: ", number(min(kFirstFraction, recipe_.sparsity)),
      " sparsity_step_factor: ", number(max(kFractionStep, ramp / length)), " sparsity_step_iter: ",
      max<Index>(1, static_cast<Index>(kRampShare * length * kFractionStep / ramp)),
      // The usual caps suit only weights that L1 has shrunk for tens of thousands of steps.
      " sparsity_threshold_maxratio: 1 sparsity_threshold_value_max: inf"));
}

Settings StageSolvers::tuning(Index steps) const {
  return plain(steps).with(
      concat(
          R"(type: "SGD" larc: true larc_policy: "scale" larc_eta: )", number(kTuningStep),
          R"( base_lr: 1 lr_policy: "poly" power: 1 min_lr: 0 rampup_interval: 0 weight_decay: 0 sparse_mode: SPARSE_UPDATE)"),
      {"solver_type"});
}

}  // namespace caffe
