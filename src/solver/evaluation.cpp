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

}  // namespace

void Scores::Output::keep_only_mean() {
  sums = {std::reduce(sums.begin(), sums.end()) / static_cast<double>(sums.size())};
  listed = false;
}

void Scores::Output::merge(Output other) {
  if (!listed || other.sums.size() != sums.size()) {
    keep_only_mean();
    other.keep_only_mean();
  }
  std::ranges::transform(sums, other.sums, sums.begin(), std::plus());
}

void Scores::merge(const Executor& net, Collective* ranks) {
  if (ranks == nullptr) return;
  for (std::size_t i = 0; i < net.outputs().size(); ++i) {
    const Node& node = net.graph().producer(net.outputs()[i]);
    const Metric* metric =
        summary_of(node) == Summary::kCumulative ? node.layer->as<Metric>() : nullptr;
    const Output own = batches_ > 0 ? outputs_[i] : Output{};
    const std::vector<std::vector<double>> all =
        all_gather_numbers(ranks, metric != nullptr ? metric->tally(net.device()) : own.sums);
    if (ranks->shard.rank > 0) continue;
    if (metric != nullptr) {
      const auto top = std::ranges::find(node.tops, net.outputs()[i]) - node.tops.begin();
      outputs_[i].sums = metric->tops_for(all).at(top);
      continue;
    }
    for (const std::vector<double>& sums : std::span(all).subspan(1)) {
      if (!sums.empty()) outputs_[i].merge({.sums = sums});
    }
  }
  batches_ = std::llround(all_reduce_sum(ranks, static_cast<double>(batches_)));
}

void Scores::add(const Executor& net) {
  for (std::size_t i = 0; i < net.outputs().size(); ++i) {
    const Value& value = net.graph().values[net.outputs()[i]];
    const Array array = net.read_blob(net.outputs()[i]);
    if (batches_ == 0) {
      const Summary summary = summary_of(net.graph().nodes[value.producer]);
      const bool listed = summary != Summary::kMean || array.shape.count() <= kMaxListed;
      outputs_.push_back({value.name, value.loss_weight, summary, array.shape,
                          std::vector<double>(listed ? array.values.size() : 1), listed});
    }
    Output& output = outputs_[i];
    if (array.shape != output.shape) output.keep_only_mean();  // elements no longer correspond
    if (!output.listed) {
      output.sums[0] += std::accumulate(array.values.begin(), array.values.end(), 0.0) /
                        static_cast<double>(array.values.size());
      continue;
    }
    for (std::size_t j = 0; j < array.values.size(); ++j) {
      output.sums[j] =
          array.values[j] + (output.summary == Summary::kCumulative ? 0 : output.sums[j]);
    }
  }
  ++batches_;
}

std::vector<std::string> Scores::lines(const Output& output, bool with_loss_weights) const {
  const auto divisor = static_cast<double>(output.summary == Summary::kMean ? batches_ : 1);
  if (!output.listed) {
    return {concat(output.name, " = ", output.sums[0] / divisor, " (mean of ", output.shape,
                   " values)")};
  }
  std::vector<std::string> result;
  for (const double sum : output.sums) {
    const double value = sum / divisor;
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
    all.push_back({output.name, output.sums});
    for (double& value : all.back().values)
      value /= static_cast<double>(output.summary == Summary::kMean ? batches_ : 1);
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
  LOG(INFO) << "Loss: " << loss / static_cast<double>(batches);
  total.log_plain("", true);
}

}  // namespace caffe
