#include "profile/common_work.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
#include <set>

#include "core/text.hpp"
#include "layers/layer_type.hpp"
#include "profile/statistics.hpp"
#include "profile/step_ratio.hpp"

namespace caffe {
namespace {

// A layer that has nothing to do still takes a moment to call.
constexpr double kNegligibleFraction = 0.01;

using LayerTest = std::function<bool(const TimedLayer&)>;

bool took_time(const Samples& milliseconds) { return std::ranges::max(milliseconds) > 0; }

bool goes_backward(const TimedLayer& layer) {
  return !layer.is_update() && took_time(layer.backward_ms);
}

// The fraction of a step that goes to the backward times of some rows. The update counts as one.
double backward_fraction(const Timings& run, const LayerTest& chosen) {
  double part = 0;
  double total = 0;
  for (const TimedLayer& layer : run.layers) {
    const double backward = low_quantile(layer.backward_ms);
    part += chosen(layer) ? backward : 0;
    total += low_quantile(layer.forward_ms) + backward;
  }
  return part / (total + 1e-9);
}

// Returns the fraction of a step that they took.
double remove_backward_times(Runs& runs, const LayerTest& chosen) {
  Samples fractions;
  for (Timings& run : runs) {
    fractions.push_back(backward_fraction(run, chosen));
    for (double& milliseconds : run.step_ms) milliseconds *= 1 - fractions.back();
    for (TimedLayer& layer : run.layers) {
      if (chosen(layer)) std::ranges::fill(layer.backward_ms, 0);
    }
  }
  return mean(fractions);
}

// Leaves the time of one forward and backward pass, as without a solver.
double remove_update(Runs& runs) {
  const double fraction = remove_backward_times(runs, &TimedLayer::is_update);
  for (Timings& run : runs) {
    std::erase_if(run.layers, std::mem_fn(&TimedLayer::is_update));
    const auto iter_size = run.work.extract("iter_size");
    if (!iter_size) continue;
    const std::string& text = iter_size.mapped();
    unsigned passes = 1;
    std::from_chars(text.data(), text.data() + text.size(), passes);
    const auto per_pass = [&](double& value) { value /= std::max(passes, 1U); };
    std::ranges::for_each(run.step_ms, per_pass);
    for (TimedLayer& layer : run.layers) {
      std::ranges::for_each(layer.forward_ms, per_pass);
      std::ranges::for_each(layer.backward_ms, per_pass);
      per_pass(layer.gigaflop);
    }
  }
  return fraction;
}

// The groups that ran only forward. Layers that just hand a gradient on can do so at no cost.
std::set<std::string> forward_only_groups(const Timings& run, const LayerGroups& groups) {
  std::set<std::string> leaders;
  for (const TimedLayer& layer : run.layers) {
    if (took_time(layer.forward_ms)) leaders.insert(groups.leader(layer.name));
  }
  for (const TimedLayer& layer : run.layers) {
    if (goes_backward(layer)) leaders.erase(groups.leader(layer.name));
  }
  return leaders;
}

bool only_hands_on(const TimedLayer& layer) {
  const Category category = layer_type(layer.type).category;
  return category == Category::kMerge || category == Category::kSplit ||
         category == Category::kReshape;
}

void remove_unmatched(Runs& runs, const Timings& other, const LayerGroups& groups, bool is_old,
                      std::vector<UnmatchedWork>& removed) {
  const auto has = [](const Timings& run, const LayerTest& test) {
    return std::ranges::any_of(run.layers, test);
  };
  // Each fraction is of the step as it was measured.
  double rest = 1;
  const auto note = [&](std::string part, double fraction) {
    removed.push_back({std::move(part), is_old, rest * fraction});
    rest *= 1 - fraction;
  };
  if (has(runs[0], &TimedLayer::is_update) && !has(other, &TimedLayer::is_update))
    note(UnmatchedWork::kUpdate, remove_update(runs));
  if (has(runs[0], goes_backward) && !has(other, goes_backward))
    return note("the backward pass", remove_backward_times(runs, goes_backward));

  // Another Caffe times the backward pass of every layer, and ours only where a gradient is needed.
  // Between two files of ours, that need is a cost of the net, and so it stays in.
  if (!runs[0].from_log && !other.from_log) return;
  const std::set<std::string> skipped = forward_only_groups(other, groups);
  const auto unmatched = [&](const TimedLayer& layer) {
    return goes_backward(layer) && !only_hands_on(layer) &&
           skipped.contains(groups.leader(layer.name));
  };
  if (backward_fraction(runs[0], unmatched) < kNegligibleFraction) return;
  std::vector<TimedLayer> layers;
  std::ranges::copy_if(runs[0].layers, std::back_inserter(layers), unmatched);
  std::ranges::stable_sort(layers, std::greater(), &TimedLayer::backward_ms);
  const double negligible = kNegligibleFraction * layers[0].backward_ms[0];
  std::erase_if(layers, [&](const TimedLayer& layer) { return layer.backward_ms[0] < negligible; });
  std::vector<std::string> names(layers.size());
  std::ranges::transform(layers, names.begin(), &TimedLayer::name);
  note("the backward pass of " + quote_some(names, 2), remove_backward_times(runs, unmatched));
}

}  // namespace

std::vector<UnmatchedWork> keep_common_work(Runs& old_runs, Runs& new_runs,
                                            const LayerGroups& groups) {
  const Timings as_measured = old_runs[0];
  std::vector<UnmatchedWork> removed;
  remove_unmatched(old_runs, new_runs[0], groups, true, removed);
  remove_unmatched(new_runs, as_measured, groups, false, removed);
  return removed;
}

}  // namespace caffe
