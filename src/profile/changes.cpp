#include "profile/changes.hpp"

#include <algorithm>
#include <array>
#include <iomanip>

#include "core/text.hpp"
#include "layers/layer_type.hpp"

namespace caffe {
namespace {

using Rows = std::vector<Table::Row>;
using OldAndNew = std::array<std::string, 2>;

// The entries that differ. An absent one is empty.
std::map<std::string, OldAndNew> differing(const Facts& before, const Facts& after) {
  std::map<std::string, OldAndNew> values;
  for (const auto& [name, value] : before) values[name][0] = value;
  for (const auto& [name, value] : after) values[name][1] = value;
  std::erase_if(values, [](const auto& entry) { return entry.second[0] == entry.second[1]; });
  return values;
}

bool both_known(const OldAndNew& values) { return !values[0].empty() && !values[1].empty(); }

// One property of the layers, where both sides know it.
void add_layer_rows(Rows& rows, const char* what, const Facts& before, const Facts& after) {
  for (const auto& [layer, values] : differing(before, after)) {
    if (both_known(values)) rows.push_back({{layer, what, values[0], values[1]}});
  }
}

Facts types_of(const Timings& run) {
  Facts types;
  const auto add = [&](const auto& layer) {
    const std::string_view synonym = layer_type(layer.type).properties.synonym_of;
    types[layer.name] = synonym.empty() ? layer.type : synonym;
  };
  std::ranges::for_each(run.layers, add);
  std::ranges::for_each(run.net, add);
  return types;
}

Facts outputs_of(const Timings& run) {
  Facts outputs;
  for (const WrittenLayer& layer : run.net) outputs[layer.name] = layer.output;
  return outputs;
}

std::string gigaflop_text(double gigaflop) {
  return gigaflop >= 0.1 ? fixed(gigaflop, 2) : concat(std::setprecision(2), gigaflop);
}

std::string total_work(const Timings& run) {
  double gigaflop = 0;
  for (const TimedLayer& layer : run.layers) gigaflop += layer.gigaflop;
  return gigaflop > 0 ? gigaflop_text(gigaflop) : "";
}

void add_work_rows(Rows& rows, const Timings& before, const Timings& after,
                   const LayerGroups& groups) {
  std::array<Facts, 2> work;
  std::array<Facts, 2> backward;
  for (const int side : {0, 1}) {
    std::map<std::string, std::pair<double, double>> sums;
    for (const TimedLayer& layer : (side == 0 ? before : after).layers) {
      auto& [gigaflop, backward_ms] = sums[groups.label(groups.leader(layer.name))];
      gigaflop += layer.gigaflop;
      backward_ms += std::ranges::max(layer.backward_ms);
    }
    for (const auto& [group, sum] : sums) {
      if (sum.first <= 0) continue;
      work[side][group] = gigaflop_text(sum.first);
      backward[side][group] = sum.second > 0 ? "run" : "not needed";
    }
  }
  add_layer_rows(rows, "backward pass", backward[0], backward[1]);
  add_layer_rows(rows, "GFLOP", work[0], work[1]);
}

void add_settings_rows(Rows& rows, const Timings& before, const Timings& after) {
  std::map<std::string, const WrittenLayer*> old_layers;
  for (const WrittenLayer& layer : before.net) old_layers[layer.name] = &layer;
  const auto shown = [](const std::string& value) { return value.empty() ? "(default)" : value; };
  for (const WrittenLayer& layer : after.net) {
    const auto old = old_layers.find(layer.name);
    if (old == old_layers.end() || old->second->type != layer.type) continue;
    if (old->second->settings.empty() || layer.settings.empty()) continue;
    for (const auto& [field, values] : differing(old->second->settings, layer.settings))
      rows.push_back({{layer.name, field, shown(values[0]), shown(values[1])}});
  }
}

void add_presence_rows(Rows& rows, const Timings& before, const Timings& after) {
  const std::set<std::string> old_names = layer_names(before);
  const std::set<std::string> new_names = layer_names(after);
  Facts old_types = types_of(before);
  Facts new_types = types_of(after);
  add_layer_rows(rows, "type", old_types, new_types);
  for (const std::string& name : new_names) {
    if (!old_names.contains(name)) rows.push_back({{name, "added", "", new_types[name]}});
  }
  for (const std::string& name : old_names) {
    if (!new_names.contains(name)) rows.push_back({{name, "removed", old_types[name], ""}});
  }
}

std::string with_its_flag(const std::string& fact) {
  const Facts flags{{"passes", "-nooptimize"},
                    {"avoided kernels", "-avoid_kernels"},
                    {"memory limit", "-memory_limit"}};
  return flags.contains(fact) ? concat(fact, " (", flags.at(fact), ")") : fact;
}

}  // namespace

std::set<std::string> layer_names(const Timings& run) {
  std::set<std::string> names;
  for (const TimedLayer& layer : run.layers) {
    if (!layer.type.starts_with('(') && layer_type(layer.type).category != Category::kSplit)
      names.insert(layer.name);
    names.insert(layer.fused.begin(), layer.fused.end());
  }
  return names;
}

Changes find_changes(const Timings& before, const Timings& after, const LayerGroups& groups,
                     bool same_passes) {
  Changes changes;
  Rows& rows = changes.of_layers.rows;
  add_settings_rows(rows, before, after);
  add_presence_rows(rows, before, after);
  if (same_passes) add_work_rows(rows, before, after, groups);
  add_layer_rows(rows, "output shape", outputs_of(before), outputs_of(after));
  if (!rows.empty()) changes.caveat = "the nets differ";

  // What a log leaves out is not known to differ. Nor are the options that older files lack.
  const bool complete = !before.from_log && !after.from_log;
  const auto add = [&](const Facts& old_facts, const Facts& new_facts, bool absence_counts) {
    for (const auto& [name, values] : differing(old_facts, new_facts)) {
      if (!absence_counts && !both_known(values)) continue;
      changes.of_run.rows.push_back({{with_its_flag(name), values[0], values[1]}});
      if (name == "phase" && changes.caveat.empty()) changes.caveat = "the phases differ";
      if (name == "input" || name == "iter_size") changes.caveat = "the inputs differ";
    }
  };
  add(before.work, after.work, complete);
  if (same_passes)
    add({{"GFLOP in a step", total_work(before)}}, {{"GFLOP in a step", total_work(after)}}, false);
  add(before.options, after.options, false);
  add(before.environment, after.environment, complete);
  const auto source = [](const Timings& run) {
    return Facts{{"source", run.from_log ? "a log" : "JSON"}};
  };
  add(source(before), source(after), true);
  return changes;
}

}  // namespace caffe
