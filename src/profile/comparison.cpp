#include "profile/comparison.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "layers/layer_type.hpp"
#include "profile/statistics.hpp"

namespace caffe {
namespace {

// Layers that either side fuses can be compared only together. A group has its first layer's name.
class Groups {
 public:
  void join(const std::string& member, const std::string& to) {
    if (leader(member) != leader(to)) leaders_[leader(member)] = leader(to);
  }

  std::string leader(std::string name) const {
    while (leaders_.contains(name)) name = leaders_.at(name);
    return name;
  }

  std::string label(const std::string& name) const {
    const auto others = std::ranges::count_if(
        leaders_, [&](const auto& entry) { return leader(entry.first) == name; });
    return others > 0 ? concat(name, " +", others) : name;
  }

 private:
  std::map<std::string, std::string> leaders_;
};

std::set<std::string> layer_names(const Timings& run) {
  std::set<std::string> names;
  for (const TimedLayer& layer : run.layers) {
    if (!layer.type.starts_with('(') && layer_type(layer.type).category != Category::kSplit)
      names.insert(layer.name);
    names.insert(layer.fused.begin(), layer.fused.end());
  }
  return names;
}

void require_same_work(const Timings& a, const Timings& b) {
  const std::set<std::string> ours = layer_names(a);
  const std::set<std::string> theirs = layer_names(b);
  const auto shared =
      std::ranges::count_if(ours, [&](const std::string& name) { return theirs.contains(name); });
  if (2 * shared < std::max(std::ssize(ours), std::ssize(theirs))) {
    fail("these are timings of different nets: of their ", ours.size(), " and ", theirs.size(),
         " layers, only ", shared, " have the same name");
  }
  if (a.work.contains("step") && b.work.contains("step") &&
      a.work.at("step") != b.work.at("step")) {
    fail("these are timings of different work: ", quote(a.work.at("step")), " and ",
         quote(b.work.at("step")));
  }
}

Groups group_layers(const Runs& old_runs, const Runs& new_runs) {
  Groups groups;
  const bool with_log = old_runs[0].from_log || new_runs[0].from_log;
  for (const Runs* side : {&old_runs, &new_runs}) {
    for (const Timings& run : *side) {
      require_same_work(old_runs[0], run);
      if (run.work != side->front().work)
        fail("the runs of one side differ in their input or their kind of step");
      for (const TimedLayer& layer : run.layers) {
        for (const std::string& member : layer.fused) groups.join(member, layer.name);
        // In a log, the wait for data is part of the data layer's time.
        if (with_log && layer.is_wait()) groups.join(layer.name, run.layers[0].name);
      }
    }
  }
  return groups;
}

// Adds one side's times, scaled to add up to its step time.
void add_side(const Runs& runs, double step_ms, const Groups& groups, double Difference::*time,
              std::string Difference::*kernels, std::map<std::string, Difference>& rows) {
  std::map<std::string, Samples> fractions;
  for (const Timings& run : runs) {
    std::map<std::string, double> sums;
    double total = 1e-12;
    for (const TimedLayer& layer : run.layers) {
      const double milliseconds = (layer.is_wait() ? mean : low_quantile)(layer.total_ms());
      const std::string leader = groups.leader(layer.name);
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
  for (const auto& [leader, samples] : fractions) rows[leader].*time = step_ms * mean(samples);
}

void rank(std::vector<Difference>& rows, bool slower) {
  std::ranges::stable_sort(
      rows, {}, [&](const Difference& row) { return slower ? -row.change() : row.change(); });
}

Table differing_facts(const Timings& before, const Timings& after) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const int side : {0, 1}) {
    const Timings& run = side == 0 ? before : after;
    for (const Facts* facts : {&run.work, &run.environment}) {
      for (const auto& [name, value] : *facts) values[name][side] = value;
    }
  }
  // A log says little, and what it leaves out is not known to differ.
  const bool complete = !before.from_log && !after.from_log;
  Table table{{"", "old", "new"}};
  for (const auto& [name, both] : values) {
    if (both[0] != both[1] && (complete || (!both[0].empty() && !both[1].empty())))
      table.rows.push_back({{name, both[0], both[1]}});
  }
  if (before.from_log != after.from_log)
    table.rows.push_back(
        {{"source", before.from_log ? "a log" : "JSON", after.from_log ? "a log" : "JSON"}});
  return table;
}

}  // namespace

Comparison::Comparison(const Runs& old_runs, const Runs& new_runs)
    : ratio(estimate_ratio(old_runs, new_runs)),
      environment(differing_facts(old_runs[0], new_runs[0])),
      single_runs(std::min(old_runs.size(), new_runs.size()) < 3) {
  const Groups groups = group_layers(old_runs, new_runs);
  std::map<std::string, Difference> rows;
  add_side(old_runs, ratio.old_ms, groups, &Difference::old_ms, &Difference::old_kernels, rows);
  add_side(new_runs, ratio.old_ms * ratio.estimate, groups, &Difference::new_ms,
           &Difference::new_kernels, rows);
  std::vector<std::pair<double, double>> times;
  times.reserve(rows.size());
  for (const auto& [leader, row] : rows) {
    if (row.type != TimedLayer::kDataWait) times.emplace_back(row.old_ms, row.new_ms);
  }
  const StepRatio whole = std::exchange(ratio, refine_by_layers(ratio, times));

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

}  // namespace caffe
