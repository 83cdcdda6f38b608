#include "solver/detection_scores.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/all_gather.hpp"

namespace caffe {
namespace {

const JudgesDetections* judge_of(const Graph& graph, ValueId id) {
  const Node& node = graph.producer(id);
  return category_of(node.spec) == Category::kSplit ? judge_of(graph, node.bottoms[0])
                                                    : node.layer->as<JudgesDetections>();
}

bool counts_objects(const VerdictRow& row) { return row.image < 0; }

}  // namespace

DetectionScoring DetectionScoring::of_solver(const Settings& solver,
                                             const NetDescription& test_net) {
  const auto judges = [](const LayerSpec& layer) {
    return category_of(layer) == Category::kMetric &&
           properties_of(layer).labels.kind == LabelBottom::kObjects;
  };
  const bool required = solver.choice("eval_type", {"classification", "detection"}) == 1;
  if (!required && std::ranges::none_of(test_net.layers, judges)) return {};
  return {static_cast<ApVersion>(solver.choice("ap_version", ap_version_names())),
          solver.flag("show_per_class_result"), required ? "eval_type: \"detection\"" : ""};
}

bool DetectionScoring::applies_to(const Graph& graph, ValueId output) const {
  if (judge_of(graph, output) != nullptr) return true;
  if (required_by.empty()) return false;
  const Value& value = graph.values[output];
  const SourceLocation& location = graph.producer(output).spec.location();
  if (value.shape.rank() != 4 || value.shape[3] != VerdictRow::kWidth) {
    location.fail("the test output ", quote(value.name), " has shape ", value.shape, ", but ",
                  required_by, " needs every output to be 1x1xNx5, as DetectionEvaluate's top is");
  }
  if (version == ApVersion::kCoco) {
    location.fail("COCO's AP needs the boxes, so the test output ", quote(value.name),
                  " must come from a DetectionEvaluate layer");
  }
  return true;
}

DetectionScores::DetectionScores(const Graph& graph, ValueId output, ApVersion version)
    : output_(output),
      name_(graph.values[output].name),
      version_(version),
      judge_(judge_of(graph, output)) {
  const Node& origin = graph.origin(output);
  const Shape& batch = graph.values[origin.tops[0]].shape;
  if (const auto* source = origin.layer->as<DataSource>(); source != nullptr && batch.rank() > 0) {
    samples_ = source->sample_count().value_or(0);
    batch_size_ = batch[0];
  }
}

std::optional<Index> DetectionScores::epoch() const {
  return samples_ > 0 ? std::optional(divide_up(samples_, batch_size_)) : std::nullopt;
}

void DetectionScores::add(const Executor& net, Index batch) {
  const Index left = samples_ > 0 ? samples_ - batch * batch_size_ : batch_size_;
  if (left <= 0) return;
  // Without the objects, the counts cannot be split among the images.
  const float images =
      left < batch_size_ && judge_ != nullptr ? static_cast<float>(left) : INFINITY;
  const std::vector<float> values = net.read_blob(output_).values;
  std::vector<VerdictRow> rows(values.size() / VerdictRow::kWidth);
  std::memcpy(rows.data(), values.data(), std::span(rows).size_bytes());
  std::erase_if(rows, [&](const VerdictRow& row) {
    return !std::isfinite(row.label + row.score) || row.label < 0 || row.image >= images;
  });
  version_ == ApVersion::kCoco ? add_as_coco(rows, net.device(), batch, images)
                               : add_as_voc(rows, net.device(), batch, images);
}

void DetectionScores::add_as_voc(const std::vector<VerdictRow>& rows, Device& device, Index batch,
                                 float images) {
  const std::vector<ObjectRow> objects =
      std::isfinite(images) ? judge_->last_boxes(device).objects : std::vector<ObjectRow>();
  for (const VerdictRow& row : rows) {
    const auto label = static_cast<Index>(row.label);
    const auto is_repeat = [&](const ObjectRow& object) {
      return object.image >= images && object.label == row.label &&
             (object.difficult == 0 || judge_->counts_difficult());
    };
    if (counts_objects(row)) {
      counts_.push_back(
          {label, static_cast<Index>(row.score) - std::ranges::count_if(objects, is_repeat)});
    } else {
      entries_.push_back({batch, {label, row.score, row.hit > 0 ? 1U : 0, row.miss > 0 ? 1U : 0}});
    }
  }
}

void DetectionScores::add_as_coco(const std::vector<VerdictRow>& rows, Device& device, Index batch,
                                  float images) {
  JudgesDetections::Boxes boxes = judge_->last_boxes(device);
  std::erase_if(boxes.detections, [&](const DetectionRow& row) { return row.image >= images; });
  for (const VerdictRow& row : rows) {
    const auto counts = [&](const ObjectRow& object) {
      return object.image < images && object.label == row.label && object.difficult == 0;
    };
    if (counts_objects(row))
      counts_.push_back(
          {static_cast<Index>(row.label), std::ranges::count_if(boxes.objects, counts)});
  }
  for (const Verdict& verdict : judge_as_coco(std::move(boxes.detections), boxes.objects))
    entries_.push_back({batch, verdict});
}

void DetectionScores::merge(Collective* ranks) {
  counts_ = all_gather_items(ranks, std::move(counts_));
  entries_ = all_gather_items(ranks, std::move(entries_));
}

DetectionScores::Result DetectionScores::result() const {
  const bool coco = version_ == ApVersion::kCoco;
  std::map<Index, Index> objects;
  for (const Count& count : counts_) objects[count.label] += count.objects;
  if (coco) std::erase_if(objects, [](const auto& each) { return each.second == 0; });
  std::map<Index, std::vector<Entry>> by_class;
  for (const Entry& entry : entries_) by_class[entry.verdict.label].push_back(entry);

  Result result;
  const int thresholds = coco ? kCocoThresholds : 1;
  std::vector<double> means(thresholds);
  for (const auto& [label, count] : objects) {
    std::vector<Entry>& ranked = by_class[label];
    std::ranges::stable_sort(ranked, {}, [](const Entry& entry) {
      return std::pair(-entry.verdict.score, entry.batch);
    });
    for (int i = 0; i < thresholds; ++i) {
      std::vector<bool> hits;
      for (const auto& [batch, verdict] : ranked) {
        if (verdict.hit[i] || verdict.miss[i]) hits.push_back(verdict.hit[i]);
      }
      const double ap = average_precision(version_, hits, count);
      result.class_ap[label] += ap / thresholds;
      means[i] += ap / static_cast<double>(objects.size());
    }
  }
  result.mean = std::accumulate(means.begin(), means.end(), 0.0) / thresholds;
  if (coco) result.others = {{"AP50", means[0]}, {"AP75", means[5]}};
  return result;
}

}  // namespace caffe
