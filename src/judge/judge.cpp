#include "judge/judge.hpp"

#include <cstring>

#include "graph/probabilities.hpp"
#include "judge/pictures.hpp"
#include "layers/implement.hpp"
#include "ops/metrics.hpp"
#include "ops/softmax.hpp"
#include "transform/net_queries.hpp"

namespace caffe {
namespace {

constexpr Index kMostKeys = 64;

const Node* main_scorer_of(const Graph& graph) {
  NetDescription net;
  for (const Node& node : graph.nodes) net.layers.push_back(node.spec);
  const LayerSpec* scorer = main_scorer(net);
  return scorer != nullptr ? &graph.nodes[scorer - net.layers.data()] : nullptr;
}

template <class Row>
std::vector<Row> rows_of(const Array& blob) {
  std::vector<Row> rows(blob.values.size() / Row::kWidth);
  std::memcpy(rows.data(), blob.values.data(), std::span(rows).size_bytes());
  return rows;
}

ConfusionMatrix confusion_of(const cv::Mat_<int>& truth, const cv::Mat_<int>& predicted) {
  ConfusionMatrix matrix;
  auto last = matrix.cells.end();  // neighbouring pixels mostly agree
  for (int i = 0; i < truth.rows * truth.cols; ++i) {
    const std::pair<Index, Index> cell(truth[0][i], predicted[0][i]);
    if (cell.first < 0) continue;
    if (last == matrix.cells.end() || last->first != cell)
      last = matrix.cells.try_emplace(cell).first;
    ++last->second;
  }
  return matrix;
}

// Each detection, best first, takes the free object that it overlaps most; one of its own class if
// it can.
void match(Outcome& outcome) {
  constexpr Index kBackground = ConfusionMatrix::kBackground;
  std::vector<ObjectRow> free = outcome.objects;
  for (const DetectionRow& found : outcome.detections) {
    const auto fit = [&](const ObjectRow& object) {
      const float overlap = found.box.clipped().iou(object.box);
      return overlap < Judge::kMinOverlap ? 0
                                          : overlap + (object.label == found.label ? 1.0F : 0.0F);
    };
    const auto best = std::ranges::max_element(free, {}, fit);
    const bool is_matched = best != free.end() && fit(*best) > 0;
    const Index truth = is_matched ? static_cast<Index>(best->label) : kBackground;
    if (!is_matched || best->difficult == 0) ++outcome.confusion.cells[{truth, found.label}];
    if (is_matched) free.erase(best);
  }
  for (const ObjectRow& missed : free) {
    if (missed.difficult == 0) ++outcome.confusion.cells[{missed.label, kBackground}];
  }
}

}  // namespace

Judge::Judge(const Executor& net, ClassNames names)
    : names_(std::move(names)), scorer_(main_scorer_of(net.graph())) {
  if (scorer_ == nullptr || label_bottom(scorer_->spec) != 1) return;
  const Graph& graph = net.graph();
  source_ = &graph.origin(scorer_->bottoms[0]);
  const LabelBottom::Kind kind = properties_of(scorer_->spec).labels.kind;
  if (kind == LabelBottom::kObjects) task_ = Task::kDetect;
  if (kind != LabelBottom::kClasses && kind != LabelBottom::kClassPerSample) return;
  const Shape& scores = graph.values[scorer_->bottoms[0]].shape;
  const Index positions = graph.values[scorer_->bottoms[1]].shape.count();
  if (scores[0] != net.batch_size() || positions % scores[0] != 0) return;  // as in a sequence
  classes_ = scores.count() / positions;
  if (positions == scores[0]) {
    task_ = Task::kClassify;
  } else if (scores.rank() == 4 && scores.axis(class_axis(scorer_->spec)) == 1) {
    task_ = Task::kSegment;
  }
  if (!names_.empty() && std::ssize(names_) != classes_)
    graph.location.warn("there are ", counted(names_.size(), "class name"), " for its ", classes_,
                        " classes");
}

std::vector<Outcome> Judge::outcomes(const Test::Batch& batch) const {
  if (task_ == Task::kUnknown) return {};
  std::vector<Outcome> all;
  const auto* data = source_->layer->as<DataSource>();
  for (Index item = 0; item < batch.samples; ++item) {
    const std::string name = data != nullptr ? data->describe_item(batch.pass, item) : "";
    all.push_back(
        {item, name.empty() ? concat("sample ", item, " of batch ", batch.number) : name});
  }
  task_ == Task::kDetect ? judge_detections(batch.net, all) : judge_classes(batch.net, all);
  return all;
}

void Judge::judge_classes(const Executor& net, std::vector<Outcome>& outcomes) const {
  Array scores = net.read_blob(scorer_->bottoms[0]);
  const Array labels = net.read_blob(scorer_->bottoms[1]);
  const auto* reader = scorer_->layer->as<ReadsClassLabels>();
  const std::array shapes{scores.shape, labels.shape};
  ops::Labels valid = (reader != nullptr ? reader->valid_labels(shapes) : std::nullopt)
                          .value_or(ops::Labels{.classes = classes_});
  valid.values = labels.values.data();
  const AxisView view{scores.shape[0], classes_, labels.shape.count() / scores.shape[0]};
  const int rows = task_ == Task::kSegment ? static_cast<int>(scores.shape[2]) : 1;
  for (Outcome& outcome : outcomes) {
    outcome.truth.create(rows, static_cast<int>(view.inner) / rows);
    outcome.predicted.create(outcome.truth.size());
    for (Index i = 0; i < view.inner; ++i) {
      const Index position = outcome.item * view.inner + i;
      outcome.truth[0][i] = static_cast<int>(valid.at(position));
      outcome.predicted[0][i] =
          static_cast<int>(ops::next_best(view, scores.values.data(), position, -1));
    }
    outcome.confusion = confusion_of(outcome.truth, outcome.predicted);
    const ConfusionMatrix::Totals totals = outcome.confusion.overall();
    if (totals.labelled == 0) {
      outcome.remark = "it has no label";
    } else if (task_ == Task::kSegment) {
      outcome.error = 1 - totals.recall();
      outcome.remark = percent(outcome.error) + " of its pixels are wrong";
    } else {
      float* p = &scores.values[outcome.item * classes_];
      if (!derives_from_probabilities(net.graph(), scorer_->bottoms[0]))
        ops::Softmax{.view = {1, classes_, 1}, .x = p, .y = p}(0);
      const auto told = [&](int label) {
        return concat(name_or_number(names_, label), " (", percent(p[label]), ")");
      };
      const bool is_right = totals.correct > 0;
      outcome.error = is_right ? 0 : 1 - p[outcome.truth(0)];
      outcome.remark = told(outcome.truth(0)) +
                       (is_right ? ", correct" : " taken for " + told(outcome.predicted(0)));
    }
  }
}

void Judge::judge_detections(const Executor& net, std::vector<Outcome>& outcomes) const {
  const auto is_judged = [&](const auto& row) {
    return row.image >= 0 && row.image < static_cast<float>(outcomes.size()) && row.label >= 0;
  };
  for (const DetectionRow& row : rows_of<DetectionRow>(net.read_blob(scorer_->bottoms[0]))) {
    if (is_judged(row) && row.score >= kMinScore)
      outcomes[static_cast<std::size_t>(row.image)].detections.push_back(row);
  }
  for (const ObjectRow& row : rows_of<ObjectRow>(net.read_blob(scorer_->bottoms[1]))) {
    if (is_judged(row)) outcomes[static_cast<std::size_t>(row.image)].objects.push_back(row);
  }
  for (Outcome& outcome : outcomes) {
    std::ranges::stable_sort(outcome.detections, std::greater(), &DetectionRow::score);
    match(outcome);
    const auto [labelled, predicted, correct] = outcome.confusion.overall();
    outcome.error = static_cast<double>(labelled + predicted - 2 * correct);
    outcome.remark = concat(correct, " of ", counted(labelled, "object"), " found, and ",
                            counted(predicted - correct, "false detection"));
  }
}

std::optional<Gallery::Picture> Judge::picture(const Outcome& outcome) const {
  const cv::Mat image = shown_sample(*source_, outcome.item).image;
  if (image.empty()) return std::nullopt;
  std::vector<cv::Mat> panels{canvas_for(image)};
  if (task_ == Task::kSegment) {
    for (const cv::Mat& labels : {outcome.truth, outcome.predicted})
      show_label_map(panels.emplace_back(panels[0].clone()), labels);
  } else if (task_ == Task::kDetect) {
    panels.push_back(panels[0].clone());
    show_rows(panels[0], outcome.objects, names_);
    show_rows(panels[1], outcome.detections, names_);
  }
  return Gallery::Picture{side_by_side(panels), concat(outcome.remark, ": ", outcome.name)};
}

std::string Judge::explain_pictures() const {
  if (task_ == Task::kSegment)
    return "Each picture has the image, its labels and the prediction. Dark pixels have no label.";
  if (task_ == Task::kDetect)
    return concat("Each picture has the labelled objects, and then the detections that score ",
                  kMinScore, " or more.");
  return "Each class is followed by the probability that the net gives it.";
}

std::vector<Gallery::Key> Judge::legend() const {
  return task_ == Task::kSegment && classes_ <= kMostKeys ? legend_of(counting(0, classes_), names_)
                                                          : std::vector<Gallery::Key>();
}

}  // namespace caffe
