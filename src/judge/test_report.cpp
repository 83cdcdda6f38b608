#include "judge/test_report.hpp"

#include "layers/implement.hpp"
#include "report/json.hpp"

namespace caffe {
namespace {

constexpr int kTestJsonVersion = 1;
constexpr std::size_t kWorstSamples = 12;
// Beyond these numbers of classes, a page lists the commonest confusions, and JSON has no matrix.
constexpr std::size_t kMostColumns = 32;
constexpr std::size_t kMostRowsInJson = 1024;
constexpr std::size_t kConfusionsListed = 30;

std::string score_text(double score) { return std::isnan(score) ? "-" : fixed(score, 3); }

std::map<Index, double> class_aps(const Scores& scores) {
  std::map<Index, double> aps;
  for (const Scores::Figure& figure : scores.figures()) {
    for (std::size_t i = 0; i < figure.classes.size() && figure.name.ends_with("class AP"); ++i)
      aps.emplace(figure.classes[i], figure.values[i]);
  }
  return aps;
}

}  // namespace

TestReport::TestReport(const Executor& net, ClassNames names, std::string weights,
                       bool with_pictures)
    : judge_(net, std::move(names)),
      model_(net.graph().location.file),
      weights_(std::move(weights)),
      with_pictures_(with_pictures) {}

void TestReport::add(const Test::Batch& batch) {
  samples_ += batch.samples;
  for (const Outcome& outcome : judge_.outcomes(batch)) {
    confusion_.add(outcome.confusion);
    const auto place =
        std::ranges::upper_bound(worst_, outcome.error, std::greater(), &Mistake::error);
    const bool is_listed = std::ranges::count(worst_, outcome.name, &Mistake::name) > 0;
    if (!(outcome.error > 0) || is_listed || std::cmp_equal(place - worst_.begin(), kWorstSamples))
      continue;
    worst_.insert(place, {outcome.name, outcome.remark, outcome.error,
                          with_pictures_ ? judge_.picture(outcome) : std::nullopt});
    if (worst_.size() > kWorstSamples) worst_.pop_back();
  }
}

std::vector<Index> TestReport::labels() const {
  if (judge_.task() != Judge::Task::kDetect) return counting(0, judge_.classes());
  std::vector<Index> occurring;
  for (const auto& [label, totals] : confusion_.by_class()) {
    if (label != ConfusionMatrix::kBackground) occurring.push_back(label);
  }
  occurring.push_back(ConfusionMatrix::kBackground);
  return occurring;
}

std::string TestReport::name_of(Index label) const {
  return label == ConfusionMatrix::kBackground ? "(nothing)"
                                               : name_or_number(judge_.names(), label);
}

std::string TestReport::unit() const {
  if (judge_.task() == Judge::Task::kDetect) return "objects";
  return judge_.task() == Judge::Task::kSegment ? "pixels" : "samples";
}

Table TestReport::class_table(const Scores& scores) const {
  const bool detects = judge_.task() == Judge::Task::kDetect;
  const bool segments = judge_.task() == Judge::Task::kSegment;
  Table table{{"class", ">label", ">" + unit(), ">precision", ">recall"}};
  if (detects || segments) table.columns.emplace_back(detects ? ">AP" : ">IoU");
  std::map<Index, ConfusionMatrix::Totals> totals = confusion_.by_class();
  const std::map<Index, double> aps = class_aps(scores);
  for (const Index label : labels()) {
    if (label == ConfusionMatrix::kBackground) continue;
    const ConfusionMatrix::Totals& own = totals[label];
    std::vector cells{name_of(label), concat(label), concat(own.labelled),
                      score_text(own.precision()), score_text(own.recall())};
    if (segments) cells.push_back(score_text(own.iou()));
    if (detects) cells.push_back(score_text(aps.contains(label) ? aps.at(label) : NAN));
    table.rows.push_back({cells});
  }
  return table;
}

Table TestReport::matrix_table() const {
  const std::vector<Index> all = labels();
  if (all.size() > kMostColumns) return commonest_confusions();
  Table table{{"true \\ predicted"}};
  std::map<Index, ConfusionMatrix::Totals> totals = confusion_.by_class();
  for (const Index truth : all) {
    table.columns.push_back(">" + name_of(truth));
    Table::Row row{.cells = {name_of(truth)}, .shades = {0}};
    for (const Index predicted : all) {
      const Index count = confusion_.at(truth, predicted);
      row.cells.push_back(concat(count));
      row.shades.push_back(static_cast<double>(count) /
                           static_cast<double>(max<Index>(totals[truth].labelled, 1)));
    }
    table.rows.push_back(row);
  }
  return table;
}

Table TestReport::commonest_confusions() const {
  std::multimap<Index, std::pair<Index, Index>, std::greater<>> ranked;
  for (const auto& [cell, count] : confusion_.cells) {
    if (cell.first != cell.second) ranked.emplace(count, cell);
  }
  Table table{{"true", "predicted", ">" + unit()}};
  for (const auto& [count, cell] : ranked) {
    if (table.rows.size() < kConfusionsListed)
      table.rows.push_back({{name_of(cell.first), name_of(cell.second), concat(count)}});
  }
  return table;
}

Document TestReport::summary(const Scores& scores, bool with_matrix) const {
  Document document{concat(weights_, " on ", counted(samples_, "sample"), " of ", model_)};
  Table table{{"output", ">score"}};
  for (const Scores::Figure& figure : scores.figures()) {
    if (figure.is_one()) table.rows.push_back({{figure.name, fixed(figure.values[0], 4)}});
  }
  document.parts = {Heading{"Scores"}, table};
  if (!knows_classes()) return document;
  document.parts.insert(document.parts.end(), {Heading{"Classes"}, class_table(scores)});
  if (judge_.task() == Judge::Task::kDetect) {
    document.parts.emplace_back(Paragraph{
        concat("Precision, recall and confusions count the detections that score ",
               Judge::kMinScore, " or more, and need an IoU of ", Judge::kMinOverlap, '.')});
  }
  if (with_matrix) {
    const char* title =
        labels().size() > kMostColumns ? "The commonest confusions" : "Confusion matrix";
    document.parts.insert(document.parts.end(), {Heading{title}, matrix_table()});
  }
  return document;
}

Document TestReport::page(const Test::Result& result) const {
  Document document = summary(result.scores, true);
  if (worst_.empty()) return document;
  Gallery gallery{.legend = judge_.legend()};
  Table others{{"sample", "mistake"}};
  for (const Mistake& mistake : worst_) {
    mistake.picture ? gallery.pictures.push_back(*mistake.picture)
                    : others.rows.push_back({{mistake.name, mistake.remark}});
  }
  document.parts.emplace_back(Heading{"The worst samples"});
  if (gallery.pictures.empty()) {
    document.parts.emplace_back(others);
  } else {
    document.parts.insert(document.parts.end(), {Paragraph{judge_.explain_pictures()}, gallery});
  }
  return document;
}

std::string TestReport::json(const Test::Result& result) const {
  Json all{{"version", kTestJsonVersion}, {"model", model_},     {"weights", weights_},
           {"samples", samples_},         {"loss", result.loss}, {"scores", Json::object()}};
  for (const auto& [name, values, classes, output] : result.scores.figures()) {
    const bool is_one = values.size() == 1 && classes.empty();
    all["scores"][name] = is_one ? Json(values[0]) : Json(values);
    if (is_one && !output.empty()) all["scores"][output] = values[0];
  }
  if (!knows_classes()) return to_text(all, 2) + '\n';

  const std::vector<Index> rows = labels();
  std::map<Index, ConfusionMatrix::Totals> totals = confusion_.by_class();
  const std::map<Index, double> aps = class_aps(result.scores);
  all["classes"] = Json::array();
  for (const Index label : rows) {
    if (label == ConfusionMatrix::kBackground) continue;
    const ConfusionMatrix::Totals& own = totals[label];
    Json entry{{"label", label},
               {"name", name_of(label)},
               {"count", own.labelled},
               {"precision", own.precision()},
               {"recall", own.recall()}};
    if (judge_.task() == Judge::Task::kSegment) entry["iou"] = own.iou();
    if (aps.contains(label)) entry["ap"] = aps.at(label);
    all["classes"].push_back(entry);
  }
  for (std::size_t i = 0; i < rows.size() && rows.size() <= kMostRowsInJson; ++i) {
    for (const Index predicted : rows)
      all["confusion_matrix"][i].push_back(confusion_.at(rows[i], predicted));
  }
  all["worst"] = Json::array();
  for (const Mistake& mistake : worst_)
    all["worst"].push_back(
        {{"sample", mistake.name}, {"error", mistake.error}, {"remark", mistake.remark}});
  return to_text(all, 2) + '\n';
}

}  // namespace caffe
