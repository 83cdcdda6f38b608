// The calculations use logarithms of times, so that ratios add.
#include "profile/step_ratio.hpp"

#include <algorithm>
#include <cmath>

#include "profile/statistics.hpp"

namespace caffe {
namespace {

constexpr double kLowQuantile = 0.1;
// Nets depend on shared caches more than the reference loop does: their slowdown is about the
// loop's slowdown raised to this power.
constexpr double kSensitivity = 1.25;
constexpr double kSensitivityUncertainty = 0.2;
// A much shorter step misses the interruptions that slow the reference loop down.
constexpr double kMinCorrectedMs = 2;
// Two processes never run quite alike, and a run cannot see that in its own samples.
constexpr double kMinDrift = 0.03;
constexpr double kMaxDrift = 0.075;
// Beyond this, other programs are taking the cores, and all jitter counts as uncertainty.
constexpr double kNoiseLimit = 0.3;
constexpr std::size_t kMinRunsToPair = 3;
// Layers that are bound by memory drift against the others, but by less than this factor.
constexpr double kMaxLayerDrift = 1.5;

// Waiting for data is intermittent, but it is not noise, so its mean counts in full.
double log_time(const Timings& run) {
  const TimedLayer* wait = run.data_wait();
  return std::log(low_quantile(run.step_ms) +
                  (wait != nullptr
                       ? std::max(0.0, mean(wait->total_ms()) - low_quantile(wait->total_ms()))
                       : 0));
}

double wait_uncertainty(const Timings& run) {
  const TimedLayer* wait = run.data_wait();
  return wait != nullptr && wait->forward_ms.size() > 1
             ? margin_of_mean(wait->total_ms()) / std::exp(log_time(run))
             : 0;
}

// Corrects each step's time by the reference loop's speed just before and after it.
double log_corrected_time(const Timings& run) {
  const Samples& speeds = run.reference_loop_gflops;
  Samples values;
  for (std::size_t i = 0; i < speeds.size(); ++i) {
    values.push_back(std::log(run.step_ms[i]) +
                     kSensitivity * std::log(speeds[i] * speeds[i > 0 ? i - 1 : 0]) / 2);
  }
  return median(values);
}

double jitter(const Timings& run) {
  if (run.step_ms.size() < 4) return kMaxDrift;
  Samples work = run.step_ms;
  if (const TimedLayer* wait = run.data_wait();
      wait != nullptr && wait->forward_ms.size() == work.size())
    std::ranges::transform(work, wait->total_ms(), work.begin(), [](double step, double waited) {
      return std::max(step - waited, 1e-9);
    });
  return std::log(quantile(work, 0.75) / low_quantile(work));
}

// Between different machines, correcting by the reference loop would hide a real difference.
bool have_same_reference_loop(const Runs& old_runs, const Runs& new_runs) {
  const auto machine = [](const Timings& run) {
    Facts facts = run.environment;
    return std::array{facts["processor"], facts["instruction set"], facts["threads"],
                      facts["optimization"]};
  };
  const auto fits = [&](const Timings& run) {
    return run.reference_loop_gflops.size() == run.step_ms.size() &&
           median(run.step_ms) >= kMinCorrectedMs && machine(run) == machine(old_runs[0]);
  };
  return std::ranges::all_of(old_runs, fits) && std::ranges::all_of(new_runs, fits);
}

struct Side {
  Side(const Runs& runs, bool corrected) {
    for (const Timings& run : runs) {
      times.push_back(corrected ? std::log(median(run.step_ms)) : log_time(run));
      values.push_back(corrected ? log_corrected_time(run) : times.back());
      max_jitter = std::max(max_jitter, jitter(run));
    }
  }

  Samples times, values;
  double max_jitter = 0;
};

// Interleaved runs see the same machine noise, so equally many runs are compared in pairs.
double margin_from_runs(const Side& before, const Side& after) {
  if (before.values.size() != after.values.size())
    return std::hypot(margin_of_mean(before.values), margin_of_mean(after.values));
  Samples differences(before.values.size());
  std::ranges::transform(after.values, before.values, differences.begin(), std::minus());
  return margin_of_mean(differences);
}

// The median of the layers' ratios of new to old time, weighted by their old times.
double common_factor(std::vector<std::pair<double, double>> layers) {
  std::erase_if(layers, [](const auto& layer) { return layer.first <= 0; });
  std::ranges::sort(layers, {}, [](const auto& layer) { return layer.second / layer.first; });
  double remaining = 0;
  for (const auto& [before, after] : layers) remaining += before / 2;
  for (const auto& [before, after] : layers) {
    remaining -= before;
    if (remaining <= 0) return after / before;
  }
  return 0;
}

}  // namespace

double low_quantile(const Samples& milliseconds) { return quantile(milliseconds, kLowQuantile); }

StepRatio refine_by_layers(const StepRatio& whole,
                           const std::vector<std::pair<double, double>>& layers) {
  const double common = common_factor(layers);
  if (whole.changed() || common <= 0) return whole;
  double old_total = 0;
  double new_total = 0;
  double excess = 0;
  for (const auto& [before, after] : layers) {
    const double now = after / common;
    old_total += before;
    new_total += now;
    if (now > before * kMaxLayerDrift || now < before / kMaxLayerDrift) excess += now - before;
  }
  const double estimate = new_total / old_total;
  const double margin = std::exp(kMinDrift);
  const StepRatio local{estimate,     estimate / margin, estimate * margin,
                        whole.old_ms, whole.new_ms,      whole.new_ms / whole.old_ms / estimate,
                        true};
  const bool agree = excess / old_total * (estimate > 1 ? 1 : -1) > kMinDrift;
  const bool plausible =
      estimate > whole.low && estimate < whole.high && (estimate > 1) == (whole.estimate > 1);
  return agree && plausible && local.changed() ? local : whole;
}

StepRatio estimate_ratio(const Runs& old_runs, const Runs& new_runs) {
  const bool corrected = have_same_reference_loop(old_runs, new_runs);
  const Side before(old_runs, corrected);
  const Side after(new_runs, corrected);
  const double difference = mean(after.values) - mean(before.values);
  const double shift = mean(after.times) - mean(before.times) - difference;

  double margin = 0;
  if (std::min(old_runs.size(), new_runs.size()) >= kMinRunsToPair) {
    margin = std::hypot(margin_from_runs(before, after), kMinDrift / 2);
  } else {
    const double seen = kMinDrift + std::max(before.max_jitter, after.max_jitter) + std::abs(shift);
    margin = std::hypot(
        std::min(seen, corrected ? kMaxDrift : 2 * kMaxDrift) + std::max(0.0, seen - kNoiseLimit),
        wait_uncertainty(old_runs[0]), wait_uncertainty(new_runs[0]));
  }
  margin = std::hypot(margin, kSensitivityUncertainty * shift);
  return {std::exp(difference),          std::exp(difference - margin),
          std::exp(difference + margin), std::exp(mean(before.times)),
          std::exp(mean(after.times)),   std::exp(shift)};
}

}  // namespace caffe
