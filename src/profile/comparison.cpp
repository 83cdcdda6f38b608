#include "profile/comparison.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "layers/layer_type.hpp"
#include "profile/statistics.hpp"

namespace caffe {
namespace {

void require_same_net(const Timings& a, const Timings& b) {
  const std::set<std::string> ours = layer_names(a);
  const std::set<std::string> theirs = layer_names(b);
  const auto shared =
      std::ranges::count_if(ours, [&](const std::string& name) { return theirs.contains(name); });
  if (2 * shared < std::max(std::ssize(ours), std::ssize(theirs))) {
    fail("these are timings of different nets: of their ", ours.size(), " and ", theirs.size(),
         " layers, only ", shared, " have the same name");
  }
}

void require_comparable(const Runs& old_runs, const Runs& new_runs) {
  for (const Runs* side : {&old_runs, &new_runs}) {
    for (const Timings& run : *side) {
      require_same_net(old_runs[0], run);
      if (run.work != side->front().work)
        fail("the runs of one side differ in their input or their kind of step");
    }
  }
}

void require_same_step(const Facts& a, const Facts& b) {
  if (a.contains("step") && b.contains("step") && a.at("step") != b.at("step"))
    fail("these are timings of different work: ", quote(a.at("step")), " and ",
         quote(b.at("step")));
}

// Adds one side's times, scaled to add up to its step time.
void add_side(const Runs& runs, double step_ms, const LayerGroups& groups, double Difference::*time,
              std::string Difference::*kernels, std::map<std::string, Difference>& rows) {
  std::map<std::string, Samples> fractions;
  for (const Timings& run : runs) {
    std::map<std::string, double> sums;
    double total = 1e-12;
    for (const TimedLayer& layer : run.layers) {
      const double milliseconds = (layer.is_wait() ? mean : low_quantile)(layer.total_ms());
      const std::string& leader = groups.leader(layer.name);
      sums[leader] += milliseconds;
      total += milliseconds;
      if (leader != layer.name) continue;
      const std::string_view synonym = layer_type(layer.type).properties.synonym_of;
      if (!layer.type.empty()) rows[leader].type = synonym.empty() ? layer.type : synonym;
      rows[leader].*kernels = join(layer.kernels, ", ");
    }
    for (const auto& [leader, milliseconds] : sums)
      fractions[leader].push_back(milliseconds / total);
  }
  // Medians, so that one disturbed run does not pass for a change in a layer.
  double total = 1e-12;
  for (const auto& [leader, samples] : fractions) total += median(samples);
  for (const auto& [leader, samples] : fractions)
    rows[leader].*time = step_ms * median(samples) / total;
}

void rank(std::vector<Difference>& rows, bool slower) {
  std::ranges::stable_sort(
      rows, {}, [&](const Difference& row) { return slower ? -row.change() : row.change(); });
}

}  // namespace

Comparison::Comparison(Runs old_runs, Runs new_runs, std::optional<double> limit)
    : max_slowdown(limit), single_runs(std::min(old_runs.size(), new_runs.size()) < 3) {
  require_comparable(old_runs, new_runs);
  const LayerGroups groups(old_runs, new_runs);
  left_out = keep_common_work(old_runs, new_runs, groups);
  if (left_out.empty()) require_same_step(old_runs[0].work, new_runs[0].work);
  changes = find_changes(old_runs[0], new_runs[0], groups,
                         std::ranges::none_of(left_out, &UnmatchedWork::is_backward));
  whole = estimate_ratio(old_runs, new_runs);

  std::map<std::string, Difference> rows;
  add_side(old_runs, whole.old_ms, groups, &Difference::old_ms, &Difference::old_kernels, rows);
  add_side(new_runs, whole.old_ms * whole.estimate, groups, &Difference::new_ms,
           &Difference::new_kernels, rows);
  std::vector<std::pair<double, double>> times;
  times.reserve(rows.size());
  for (const auto& [leader, row] : rows) {
    if (row.type != TimedLayer::kDataWait) times.emplace_back(row.old_ms, row.new_ms);
  }
  ratio = refine_by_layers(whole, times);

  std::map<std::string, Difference> by_type;
  for (auto& [leader, row] : rows) {
    row.new_ms *= ratio.estimate / whole.estimate;
    row.name = groups.label(leader);
    layers.push_back(row);
    Difference& sum = by_type[row.type];
    sum = {row.type, "", sum.old_ms + row.old_ms, sum.new_ms + row.new_ms};
  }
  for (const auto& [type, sum] : by_type) {
    if (!type.empty()) types.push_back(sum);
  }
  rank(layers, ratio.estimate > 1);
  rank(types, ratio.estimate > 1);
}

Comparison::Gate Comparison::gate() const {
  if (!max_slowdown) return Gate::kPassed;
  // The layers cannot show a slowdown of them all alike, so they do not excuse a wide interval.
  if (ratio.high <= *max_slowdown && whole.high <= std::max(*max_slowdown, StepRatio::kWide))
    return Gate::kPassed;
  return ratio.changed() && ratio.estimate > *max_slowdown ? Gate::kSlower : Gate::kTooNoisy;
}

}  // namespace caffe
