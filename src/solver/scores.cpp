#include "solver/scores.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/implement.hpp"
#include "layers/metric/confusion_scores.hpp"

namespace caffe {
namespace {

// Outputs up to this size are logged in full: enough for per-class scores, but not for a feature
// map that is an output by accident.
constexpr Index kMaxListed = 100;

Summary summary_of(const Node& node) {
  const auto* metric = node.layer->as<Metric>();
  return metric != nullptr ? metric->summary() : Summary::kMean;
}

std::size_t position_of(ValueId top, const Node& node) {
  return std::ranges::find(node.tops, top) - node.tops.begin();
}

}  // namespace

Scores::Scores(const Executor& net, const DetectionScoring& scoring, ClassNames names)
    : per_class_(scoring.per_class), names_(std::move(names)) {
  for (const ValueId id : net.outputs()) {
    if (scoring.applies_to(net.graph(), id)) {
      detections_.emplace_back(net.graph(), id, scoring.version);
    } else {
      ids_.push_back(id);
    }
  }
}

std::optional<Index> Scores::whole_epoch(Index batches) const {
  Index longest = 0;
  for (const DetectionScores& each : detections_)
    longest = max(longest, each.epoch().value_or(INT64_MAX));
  if (detections_.empty() || longest > batches) return std::nullopt;
  return ids_.empty() ? longest : batches;
}

void Scores::Output::keep_only_mean() {
  sums = {std::reduce(sums.begin(), sums.end()) / static_cast<double>(sums.size())};
  weights = {std::reduce(weights.begin(), weights.end()) / static_cast<double>(weights.size())};
  listed = false;
}

void Scores::Output::merge(Output other) {
  if (other.sums.size() != sums.size()) {
    keep_only_mean();
    other.keep_only_mean();
  }
  std::ranges::transform(sums, other.sums, sums.begin(), std::plus());
  std::ranges::transform(weights, other.weights, weights.begin(), std::plus());
}

std::vector<double> Scores::Output::values() const {
  std::vector<double> result;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (listed || weights[i] > 0)
      result.push_back(summary == Summary::kMean && weights[i] > 0 ? sums[i] / weights[i]
                                                                   : sums[i]);
  }
  if (listed) return result;
  return {std::reduce(result.begin(), result.end()) / max(1.0, static_cast<double>(result.size()))};
}

void Scores::merge(const Executor& net, Collective* ranks) {
  if (ranks == nullptr) return;
  for (DetectionScores& each : detections_) each.merge(ranks);
  for (std::size_t i = 0; i < ids_.size(); ++i) {
    const Node& node = net.graph().producer(ids_[i]);
    const Metric* metric =
        summary_of(node) == Summary::kCumulative ? node.layer->as<Metric>() : nullptr;
    const Output own = outputs_.empty() ? Output{} : outputs_[i];
    const std::vector<std::vector<double>> all =
        all_gather_numbers(ranks, metric != nullptr ? metric->tally(net.device()) : own.sums);
    const std::vector<std::vector<double>> weights = all_gather_numbers(ranks, own.weights);
    if (ranks->shard.rank > 0 || outputs_.empty()) continue;
    if (metric != nullptr) {
      outputs_[i].sums = metric->tops_for(all).at(position_of(ids_[i], node));
      continue;
    }
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (!all[rank].empty()) outputs_[i].merge({.sums = all[rank], .weights = weights[rank]});
    }
  }
}

Scores::Output Scores::read_output(const Executor& net, ValueId id, double weight) {
  const Value& value = net.graph().values[id];
  const Node& node = net.graph().producer(id);
  const Array array = net.read_blob(id);
  const Summary summary = summary_of(node);
  const LayerType& type = layer_type(node.spec.type);
  Output output{.name = value.name,
                .loss_weight = value.loss_weight,
                .summary = summary,
                .shape = array.shape,
                .listed = summary != Summary::kMean || array.shape.count() <= kMaxListed,
                .is_per_class = type.category == Category::kMetric &&
                                type.properties.labels.kind == LabelBottom::kClasses &&
                                position_of(id, node) == 1,
                .score_names = type.properties.score_names};
  if (summary != Summary::kMean) weight = 1;
  const auto* fractions = node.layer->as<GivesFractions>();
  if (!output.listed && fractions == nullptr) {
    output.sums = {weight * std::accumulate(array.values.begin(), array.values.end(), 0.0) /
                   static_cast<double>(array.values.size())};
    output.weights = {weight};
    return output;
  }
  output.weights = fractions != nullptr
                       ? fractions->denominators(net.device(), position_of(id, node))
                       : std::vector(array.values.size(), weight);
  std::ranges::transform(array.values, output.weights, std::back_inserter(output.sums),
                         std::multiplies());
  return output;
}

void Scores::add(const Executor& net, Index batch, double weight) {
  for (DetectionScores& each : detections_) each.add(net, batch);
  for (std::size_t i = 0; i < ids_.size(); ++i) {
    Output latest = read_output(net, ids_[i], weight);
    if (i == outputs_.size()) {
      outputs_.push_back(std::move(latest));
    } else if (latest.summary == Summary::kCumulative) {
      outputs_[i] = std::move(latest);
    } else {
      if (latest.shape != outputs_[i].shape)
        outputs_[i].keep_only_mean();  // elements no longer correspond
      outputs_[i].merge(std::move(latest));
    }
  }
}

std::string Scores::name_suffix(Index label) const {
  return names_.contains(label) ? concat(" (", as_table_cell(names_.at(label)), ')') : "";
}

std::vector<std::string> Scores::lines(const Output& output, bool with_loss_weights) const {
  if (!output.listed)
    return {concat(output.name, " = ", output.values()[0], " (mean of ", output.shape, " values)")};
  std::vector<std::string> result;
  for (const double value : output.values()) {
    result.push_back(concat(output.name, " = ", value,
                            output.is_per_class ? name_suffix(std::ssize(result)) : ""));
    if (with_loss_weights && output.loss_weight != 0) {
      result.back() +=
          concat(" (* ", output.loss_weight, " = ", output.loss_weight * value, " loss)");
    }
  }
  return result;
}

void Scores::log_confusion(const Output& output, const std::string& prefix,
                           const std::string& number) const {
  const ConfusionScores scores(output.sums, output.shape[3]);
  for (std::size_t c = 0; c < scores.class_iou.size(); ++c) {
    LOG(INFO) << prefix << "Class IoU" << number << ": " << output.name << " class " << c << " = "
              << scores.class_iou[c] << name_suffix(static_cast<Index>(c));
  }
  LOG(INFO) << prefix << "Mean IoU" << number << ": " << output.name << " = " << scores.mean_iou;
  LOG(INFO) << prefix << "Pixel accuracy" << number << ": " << output.name << " = "
            << scores.accuracy;
}

void Scores::log_detections(std::string_view net) const {
  for (std::size_t i = 0; i < detections_.size(); ++i) {
    if (detections_[i].is_empty()) continue;
    const DetectionScores::Result result = detections_[i].result();
    for (const auto& [label, ap] : result.class_ap)
      LOG_IF(INFO, per_class_) << "class AP " << label << ": " << ap << name_suffix(label);
    for (const auto& [name, value] : result.others) LOG(INFO) << name << ": " << value;
    LOG(INFO) << "    " << net << " net output mAP #" << i << ": " << detections_[i].name() << " = "
              << result.mean;
  }
}

std::vector<Scores::Figure> Scores::figures() const {
  std::vector<Figure> all;
  const auto add_by_class = [&](const std::string& name, const std::vector<double>& values) {
    all.push_back({name, values, counting(0, std::ssize(values))});
  };
  for (const Output& output : outputs_) {
    const std::string& name = output.name;
    const std::vector<double> values = output.values();
    if (output.summary == Summary::kConfusionMatrix) {
      const ConfusionScores scores(output.sums, output.shape[3]);
      all.push_back({name + ", pixel accuracy", {scores.accuracy}});
      all.push_back({name + ", mean IoU", {scores.mean_iou}, {}, name});
      add_by_class(name + ", class IoU", scores.class_iou);
    } else if (!output.score_names.empty()) {
      const std::vector<std::string> scores = split(std::string(output.score_names), ',');
      for (std::size_t i = 0; i < scores.size(); ++i)
        all.push_back({concat(name, ", ", scores[i]), {values[i]}});
      all.back().output = name;
    } else if (output.is_per_class && output.listed) {
      add_by_class(name, values);
    } else {
      all.push_back({name, values, {}, name});
    }
  }
  for (const DetectionScores& each : detections_) {
    if (each.is_empty()) continue;
    const DetectionScores::Result result = each.result();
    const std::string version = ap_version_names()[static_cast<int>(each.version())];
    const std::string prefix = each.name() == "mAP" ? "" : each.name() + ", ";
    all.push_back({concat(prefix, "mAP (", version, ")"), {result.mean}, {}, each.name()});
    for (const auto& [name, value] : result.others) all.push_back({prefix + name, {value}});
    Figure& by_class = all.emplace_back(Figure{prefix + "class AP"});
    for (const auto& [label, ap] : result.class_ap) {
      by_class.classes.push_back(label);
      by_class.values.push_back(ap);
    }
  }
  return all;
}

double Scores::score_of(const std::string& output) const {
  const std::vector<Figure> all = figures();
  const auto figure = std::ranges::find(all, output, &Figure::output);
  return figure != all.end() ? figure->values[0] : NAN;
}

void Scores::log_numbered(std::string_view net) const {
  const std::string prefix = concat("    ", net, " net output ");
  int number = 0;
  for (const Output& output : outputs_) {
    if (output.summary == Summary::kConfusionMatrix) {
      log_confusion(output, prefix, concat(" #", number++));
      continue;
    }
    for (const std::string& line : lines(output, true))
      LOG(INFO) << prefix << '#' << number++ << ": " << line;
  }
  log_detections(net);
}

void Scores::log_batch(const Executor& net, Index batch) const {
  for (const ValueId id : ids_) {
    const Output output = read_output(net, id);
    if (output.summary == Summary::kConfusionMatrix) continue;
    for (const std::string& line : lines(output, false))
      LOG(INFO) << "Batch " << batch << ", " << line;
  }
}

void Scores::log_plain() const {
  for (const Output& output : outputs_) {
    if (output.summary == Summary::kConfusionMatrix) {
      log_confusion(output, "", "");
      continue;
    }
    for (const std::string& line : lines(output, true)) LOG(INFO) << line;
  }
  log_detections("Test");
}

bool gives_one_score(const Graph& graph, ValueId output) {
  const Node& node = graph.producer(output);
  return graph.values[output].shape.count() == 1 || summary_of(node) == Summary::kConfusionMatrix ||
         !properties_of(node.spec).score_names.empty() ||
         DetectionScoring().applies_to(graph, output);
}

}  // namespace caffe
