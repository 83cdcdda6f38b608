#include "solver/lr_schedule.hpp"

#include <glog/logging.h>

#include <cmath>
#include <numbers>

namespace caffe {

LrSchedule::LrSchedule(const Settings& solver)
    : policy_(static_cast<Policy>(solver.choice(
          "lr_policy", {"fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid", "cosine"}))),
      base_(solver.number("base_lr")),
      min_(policy_ != Policy::kFixed && solver.has("min_lr") ? solver.within("min_lr", 0)
                                                             : -HUGE_VAL),
      ramp_start_(Lengths(solver).has("rampup_interval") ? solver.within("rampup_lr", 0) : 0) {
  if (!solver.has("base_lr")) solver.location().warn("base_lr is missing, so nothing is learned");
  if (base_ < 0) solver.location("base_lr").warn("base_lr is negative, so the loss will rise");
  if (min_ > base_) solver.location("min_lr").fail("min_lr ", min_, " is above base_lr ", base_);

  // Only the policy's own fields are read, so that any other draws a warning.
  const auto required = [&](std::string_view field) {
    if (Lengths(solver).has(field)) return field;
    const SourceLocation location = solver.location("lr_policy");
    const std::string message = concat("lr_policy ", quote(solver.text("lr_policy")), " needs ",
                                       field, ", which is missing");
    policy_ == Policy::kStep ? location.fail(message) : location.warn(message, " and counts as 0");
    return field;
  };
  if (policy_ == Policy::kStep || policy_ == Policy::kSigmoid) required("stepsize");
  read_lengths(solver);
  if (policy_ == Policy::kInv || policy_ == Policy::kPoly)
    power_ = solver.number(required("power"));
  if (policy_ == Policy::kMultistep && step_values_.empty()) {
    solver.location("lr_policy").warn("there is no stepvalue, so the rate stays at base_lr");
    gamma_ = solver.number("gamma");
  } else if (policy_ != Policy::kFixed && policy_ != Policy::kPoly && policy_ != Policy::kCosine) {
    gamma_ = solver.number(required("gamma"));
  }
}

void LrSchedule::read_lengths(const Lengths& lengths) {
  max_iter_ = lengths.at_least("max_iter", INT64_MIN);
  ramp_length_ = lengths.at_least("rampup_interval", 0);
  if (policy_ == Policy::kStep) step_size_ = lengths.at_least("stepsize", 1);
  if (policy_ == Policy::kSigmoid) step_size_ = lengths.at_least("stepsize", INT64_MIN);
  if (policy_ == Policy::kMultistep) step_values_ = lengths.list("stepvalue");
}

// As in Caffe, an iteration passes at most one stepvalue.
void LrSchedule::seek(Index iteration) {
  stepped_at_ = -1;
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
      if (step_ < std::ssize(step_values_) && iteration >= step_values_[step_] &&
          iteration != stepped_at_) {
        stepped_at_ = iteration;
        LOG(INFO) << "MultiStep Status: Iteration " << iteration << ", step = " << step_ + 1;
        ++step_;
      }
      return base_ * std::pow(gamma_, step_);
    case Policy::kPoly: {
      if (iteration >= max_iter_) return 0;
      const double last = max(min_, 0.0);
      return last + (base_ - last) * std::pow(1 - t / static_cast<double>(max_iter_), power_);
    }
    case Policy::kCosine: {
      const double progress = iteration < max_iter_ ? t / static_cast<double>(max_iter_) : 1;
      return std::lerp(max(min_, 0.0), base_, (1 + std::cos(std::numbers::pi * progress)) / 2);
    }
    case Policy::kSigmoid:
      return base_ / (1 + std::exp(-gamma_ * (t - static_cast<double>(step_size_))));
  }
  return base_;
}

}  // namespace caffe
