#include "solver/lr_schedule.hpp"

#include <glog/logging.h>

#include <cmath>

namespace caffe {

LrSchedule::LrSchedule(const Settings& solver)
    : policy_(static_cast<Policy>(solver.choice(
          "lr_policy", {"fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid"}))),
      base_(solver.number("base_lr")),
      gamma_(solver.number("gamma")),
      power_(solver.number("power")),
      step_size_(solver.integer("stepsize")),
      max_iter_(solver.integer("max_iter")),
      step_values_(solver.integers("stepvalue")),
      min_(solver.number("min_lr")),
      ramp_start_(solver.has("rampup_interval") ? solver.number("rampup_lr") : 0),
      ramp_length_(solver.at_least("rampup_interval", 0)) {
  if (!solver.has("base_lr")) solver.location().fail("base_lr is missing");
  for (const auto& [field, rate] :
       {std::pair("base_lr", base_), {"min_lr", min_}, {"rampup_lr", ramp_start_}}) {
    if (rate < 0) solver.location(field).fail(field, " is ", rate, "; it cannot be negative");
  }
  if (min_ > base_) solver.location("min_lr").fail("min_lr ", min_, " is above base_lr ", base_);
  const auto require = [&](std::string_view field) {
    if (solver.has(field)) return;
    solver.location("lr_policy")
        .fail("lr_policy ", quote(solver.text("lr_policy")), " needs ", field,
              ", which is missing");
  };
  if (policy_ == Policy::kStep || policy_ == Policy::kSigmoid) require("stepsize");
  if (policy_ == Policy::kStep) solver.at_least("stepsize", 1);
  if (policy_ == Policy::kInv || policy_ == Policy::kPoly) require("power");
  if (policy_ == Policy::kMultistep && step_values_.empty())
    solver.location("lr_policy").warn("there is no stepvalue, so the rate stays at base_lr");
  const bool constant =
      policy_ == Policy::kFixed || (policy_ == Policy::kMultistep && step_values_.empty());
  if (!constant && policy_ != Policy::kPoly) require("gamma");
}

// As in Caffe, an iteration passes at most one stepvalue.
void LrSchedule::seek(Index iteration) {
  step_ = policy_ == Policy::kStep ? max<Index>(iteration - 1, 0) / step_size_ : 0;
  for (Index passed_at = -1; policy_ == Policy::kMultistep && step_ < std::ssize(step_values_);
       ++step_) {
    passed_at = max(passed_at + 1, step_values_[step_]);
    if (passed_at >= iteration) break;
  }
}

double LrSchedule::rate(Index iteration) {
  const double later = policy_rate(iteration);
  if (iteration >= ramp_length_) return std::max(later, min_);
  const double progress = static_cast<double>(iteration) / static_cast<double>(ramp_length_);
  return ramp_start_ + (base_ - ramp_start_) * progress * progress;
}

double LrSchedule::policy_rate(Index iteration) {
  const auto t = static_cast<double>(iteration);
  switch (policy_) {
    case Policy::kFixed:
      break;
    case Policy::kStep:
      step_ = iteration / step_size_;
      return base_ * std::pow(gamma_, step_);
    case Policy::kExp:
      return base_ * std::pow(gamma_, t);
    case Policy::kInv:
      return base_ * std::pow(1 + gamma_ * t, -power_);
    case Policy::kMultistep:
      if (step_ < std::ssize(step_values_) && iteration >= step_values_[step_]) {
        LOG(INFO) << "MultiStep Status: Iteration " << iteration << ", step = " << step_ + 1;
        ++step_;
      }
      return base_ * std::pow(gamma_, step_);
    case Policy::kPoly:
      return iteration >= max_iter_
                 ? 0
                 : min_ + (base_ - min_) * std::pow(1 - t / static_cast<double>(max_iter_), power_);
    case Policy::kSigmoid:
      return base_ / (1 + std::exp(-gamma_ * (t - static_cast<double>(step_size_))));
  }
  return base_;
}

}  // namespace caffe
