#include "solver/evaluation.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <numeric>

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
  for (std::size_t i = 0; i < net.outputs().size(); ++i) {
    const Node& node = net.graph().producer(net.outputs()[i]);
    const Metric* metric =
        summary_of(node) == Summary::kCumulative ? node.layer->as<Metric>() : nullptr;
    const Output own = outputs_.empty() ? Output{} : outputs_[i];
    const std::vector<std::vector<double>> all =
        all_gather_numbers(ranks, metric != nullptr ? metric->tally(net.device()) : own.sums);
    const std::vector<std::vector<double>> weights = all_gather_numbers(ranks, own.weights);
    if (ranks->shard.rank > 0 || outputs_.empty()) continue;
    if (metric != nullptr) {
      outputs_[i].sums = metric->tops_for(all).at(position_of(net.outputs()[i], node));
      continue;
    }
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (!all[rank].empty()) outputs_[i].merge({.sums = all[rank], .weights = weights[rank]});
    }
  }
}

Scores::Output Scores::read_output(const Executor& net, ValueId id) {
  const Value& value = net.graph().values[id];
  const Node& node = net.graph().producer(id);
  const Array array = net.read_blob(id);
  const Summary summary = summary_of(node);
  Output output{value.name, value.loss_weight, summary, array.shape,
                summary != Summary::kMean || array.shape.count() <= kMaxListed};
  const auto* fractions = node.layer->as<GivesFractions>();
  if (!output.listed && fractions == nullptr) {
    output.sums = {std::accumulate(array.values.begin(), array.values.end(), 0.0) /
                   static_cast<double>(array.values.size())};
    output.weights = {1};
    return output;
  }
  output.weights = fractions != nullptr
                       ? fractions->denominators(net.device(), position_of(id, node))
                       : std::vector(array.values.size(), 1.0);
  std::ranges::transform(array.values, output.weights, std::back_inserter(output.sums),
                         std::multiplies());
  return output;
}

void Scores::add(const Executor& net) {
  for (std::size_t i = 0; i < net.outputs().size(); ++i) {
    Output batch = read_output(net, net.outputs()[i]);
    if (i == outputs_.size()) {
      outputs_.push_back(std::move(batch));
    } else if (batch.summary == Summary::kCumulative) {
      outputs_[i] = std::move(batch);
    } else {
      if (batch.shape != outputs_[i].shape)
        outputs_[i].keep_only_mean();  // elements no longer correspond
      outputs_[i].merge(std::move(batch));
    }
  }
}

std::vector<std::string> Scores::lines(const Output& output, bool with_loss_weights) {
  if (!output.listed)
    return {concat(output.name, " = ", output.values()[0], " (mean of ", output.shape, " values)")};
  std::vector<std::string> result;
  for (const double value : output.values()) {
    result.push_back(concat(output.name, " = ", value));
    if (with_loss_weights && output.loss_weight != 0) {
      result.back() +=
          concat(" (* ", output.loss_weight, " = ", output.loss_weight * value, " loss)");
    }
  }
  return result;
}

void Scores::log_confusion(const Output& output, const std::string& prefix,
                           const std::string& number) {
  const ConfusionScores scores(output.sums, output.shape[3]);
  for (std::size_t c = 0; c < scores.class_iou.size(); ++c) {
    LOG(INFO) << prefix << "Class IoU" << number << ": " << output.name << " class " << c << " = "
              << scores.class_iou[c];
  }
  LOG(INFO) << prefix << "Mean IoU" << number << ": " << output.name << " = " << scores.mean_iou;
  LOG(INFO) << prefix << "Pixel accuracy" << number << ": " << output.name << " = "
            << scores.accuracy;
}

std::vector<Scores::Figure> Scores::figures() const {
  std::vector<Figure> all;
  for (const Output& output : outputs_) {
    if (output.summary == Summary::kConfusionMatrix) {
      const ConfusionScores scores(output.sums, output.shape[3]);
      all.insert(all.end(), {{output.name + ", pixel accuracy", {scores.accuracy}},
                             {output.name + ", mean IoU", {scores.mean_iou}},
                             {output.name + ", class IoU", scores.class_iou}});
      continue;
    }
    all.push_back({output.name, output.values()});
  }
  return all;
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
}

void Scores::log_plain(std::string_view prefix, bool final) const {
  for (const Output& output : outputs_) {
    if (output.summary != Summary::kConfusionMatrix) {
      for (const std::string& line : lines(output, final)) LOG(INFO) << prefix << line;
    } else if (final) {
      log_confusion(output, std::string(prefix), "");
    }
  }
}

void log_coverage(const Executor& net, Index batches, std::string_view setting) {
  for (const Node& node : net.graph().nodes) {
    const auto* source = node.layer->as<DataSource>();
    const Index samples = source != nullptr ? source->sample_count().value_or(0) : 0;
    if (samples == 0 || batches == 0) continue;
    const Index batch_size = net.graph().values[node.tops[0]].shape[0];
    const Index seen = batches * batch_size;
    const Index enough = divide_up(samples, batch_size);
    LOG(INFO) << "A test sees " << min(seen, samples) << " of the " << samples
              << " samples of layer " << quote(node.spec.name)
              << (seen < samples ? concat("; ", setting, ' ', enough, " covers them all") : "")
              << (seen > samples && seen % samples > 0
                      ? concat(", and counts ", seen % samples, " of them once more than the rest")
                      : "");
  }
}

Scores score(Executor& net, Index batches) {
  net.reset_metrics();
  Scores scores;
  for (Index batch = 0; batch < batches; ++batch) {
    net.forward(batch);
    net.collect_loss();
    scores.add(net);
  }
  return scores;
}

void run_test(Executor& net, Index batches) {
  LOG(INFO) << "Running for " << batches << " iterations.";
  net.reset_metrics();
  Scores total;
  double loss = 0;
  for (Index batch = 0; batch < batches; ++batch) {
    net.forward(batch);
    loss += net.collect_loss();
    total.add(net);
    Scores own;
    own.add(net);
    own.log_plain(concat("Batch ", batch, ", "), false);
  }
  log_coverage(net, batches, "-iterations");
  LOG(INFO) << "Loss: " << loss / static_cast<double>(batches);
  total.log_plain("", true);
}

}  // namespace caffe
