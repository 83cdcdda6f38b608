#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "format/files.hpp"
#include "judge/judge.hpp"
#include "profile/training_observers.hpp"
#include "report/document.hpp"
#include "report/json.hpp"
#include "solver/settings_record.hpp"

namespace caffe {
namespace {

constexpr auto kRefreshInterval = std::chrono::seconds(3);
constexpr Index kMaxLossPoints = 2000;
constexpr Index kSamplesShown = 6;

Table settings_table(const TrainingObserver::Run& run) {
  Table table{{"setting", "value"}};
  for (const std::string& line : split(settings_record(run.lengths.solver()), '\n')) {
    const std::size_t gap = line.find(' ');
    table.rows.push_back({{std::string(trim(line.substr(0, gap), ":")), line.substr(gap + 1)}});
  }
  const Graph& graph = run.net.graph();
  table.rows.push_back({{"(input)", concat(graph.values[0].shape)}});
  if (const std::optional<Index> epoch = run.lengths.epoch())
    table.rows.push_back({{"(an epoch)", counted(*epoch, "iteration")}});
  table.rows.push_back({{"(device)", run.net.device().name()}});
  for (const Node& node : graph.nodes) {
    if (node.spec.settings.has("transform_param"))
      table.rows.push_back(
          {{"(transform_param)", node.spec.settings.block("transform_param").print()}});
  }
  return table;
}

class TrainingReport final : public TrainingObserver {
 public:
  explicit TrainingReport(std::string path) : path_(std::move(path)) { prepare_file(path_); }

  void started(const Run& run) override {
    title_ = run.net.graph().name.empty() ? run.net.graph().location.file : run.net.graph().name;
    iteration_ = run.iteration;
    max_iteration_ = run.max_iteration;
    names_ = run.class_names;
    settings_ = settings_table(run);
    const Index every = loss_interval(run);
    interval_ = every * max<Index>(1, divide_up(run.max_iteration / every, kMaxLossPoints));
    if (run.iteration > 0) resume();
    write_page("");
  }

  bool wants_loss(Index iteration) const override { return iteration % interval_ == 0; }

  void measured(Index iteration, double loss, double rate) override {
    add("Training loss", "loss", iteration, loss);
    add("Learning rate", "rate", iteration, rate);
    if (Clock::now() - written_ > kRefreshInterval) refresh();
  }

  // The samples are spread over the test, and are the same in each one that covers its whole set.
  void ran_test_batch(const Test::Batch& batch) override {
    if (!judge_) judge_.emplace(batch.net, names_);
    if (batch.number % divide_up(batch.count, kSamplesShown) != 0) return;
    const std::vector<Outcome> outcomes = judge_->outcomes(batch);
    const Index step = divide_up(std::ssize(outcomes), divide_up(kSamplesShown, batch.count));
    for (Index i = 0; i < std::ssize(outcomes); i += step) {
      if (auto picture = judge_->picture(outcomes[i])) being_drawn_.push_back(std::move(*picture));
    }
  }

  void tested(Index iteration, std::size_t net, const Scores& scores) override {
    for (const Scores::Figure& figure : scores.figures()) {
      const std::string title =
          net == 0 ? "Test: " + figure.name : concat("Test net #", net, ": ", figure.name);
      const bool is_one = figure.is_one();
      for (std::size_t i = 0; i < figure.values.size(); ++i)
        add(title, is_one ? figure.name : curve_name(figure, i, names_), iteration,
            figure.values[i]);
    }
    if (net == 0 && !being_drawn_.empty()) {
      samples_.parts = {Heading{concat("Sample predictions, at iteration ", iteration)},
                        Paragraph{judge_->explain_pictures()},
                        Gallery{std::exchange(being_drawn_, {}), judge_->legend()}};
    }
    refresh();
  }

  void has_best(const Checkpoint::Best& best) override {
    best_ = best;
    refresh();
  }

  void ended(const std::string& outcome) override { write_page(outcome); }

 private:
  using Clock = std::chrono::steady_clock;

  void add(const std::string& title, const std::string& name, Index iteration, double value) {
    auto chart = std::ranges::find(charts_, title, &Chart::title);
    if (chart == charts_.end())
      chart = charts_.insert(title.starts_with("Test") ? chart : first_test_chart(), {title});
    auto curve = std::ranges::find(chart->curves, name, &Chart::Curve::name);
    if (curve == chart->curves.end()) curve = chart->curves.insert(curve, {name});
    curve->points.emplace_back(iteration, value);
    iteration_ = max(iteration_, iteration);
  }

  std::vector<Chart>::iterator first_test_chart() {
    return std::ranges::find_if(charts_,
                                [](const Chart& chart) { return chart.title.starts_with("Test"); });
  }

  void resume() {
    if (!std::filesystem::exists(path_)) return;
    charts_.clear();
    const Index first_new = iteration_;
    try {
      for (const Json& curve : Json::parse(page_data(read_file(path_)))) {
        for (const Json& point : curve.at("points")) {
          if (point.at(0) < first_new && point.at(1).is_number())
            add(curve.at("chart"), curve.at("curve"), point[0], point[1]);
        }
      }
    } catch (const Json::exception&) {
      LOG(WARNING) << path_ << " holds no curves to continue; it starts afresh";
    }
  }

  static Table latest_by_class(const Chart& chart) {
    Table table{{"", ">latest"}, {}, {chart.title}};
    for (const auto& [name, points] : chart.curves) {
      const double value = points.back().second;
      table.rows.push_back({{name, fixed(value, 3)}, {std::isfinite(value) ? max(value, 0.0) : 0}});
    }
    return table;
  }

  void mark_best(Chart& chart) const {
    if (!best_ || chart.curves.size() > 1 || !chart.title.starts_with("Test")) return;
    const std::pair point(static_cast<double>(best_->iteration), best_->score);
    const bool has_it = chart.curves[0].name.starts_with(best_->output) &&
                        std::ranges::count(chart.curves[0].points, point) > 0;
    chart.best = has_it ? std::optional(point) : std::nullopt;
  }

  // A page that cannot be written is no reason to stop training.
  void refresh() {
    try {
      write_page("");
    } catch (const Error& error) {
      LOG_FIRST_N(WARNING, 1) << error.what();
    }
  }

  void write_page(const std::string& outcome) {
    Document document{title_,
                      {Paragraph{outcome.empty() ? concat("Training: iteration ", iteration_,
                                                          " of ", max_iteration_, ".")
                                                 : outcome}}};
    if (best_) {
      document.parts.emplace_back(
          Paragraph{concat("The best ", best_->output, " is ", fixed(best_->score, 4),
                           ", at iteration ", best_->iteration, "."),
                    true});
    }
    Json data = Json::array();
    for (Chart& chart : charts_) {
      mark_best(chart);
      document.parts.emplace_back(chart);
      for (const auto& [name, points] : chart.curves)
        data.push_back({{"chart", chart.title}, {"curve", name}, {"points", points}});
    }
    std::ranges::copy(samples_.parts, std::back_inserter(document.parts));
    for (const Chart& chart : charts_) {
      if (chart.curves.size() > 1)
        document.parts.insert(document.parts.end(), {Heading{chart.title}, latest_by_class(chart)});
    }
    document.parts.insert(document.parts.end(), {Heading{"Settings"}, settings_});
    written_ = Clock::now();
    write_file(path_, render_html(document, {.reloads = outcome.empty(), .data = to_text(data)}));
  }

  std::string path_, title_;
  Index iteration_ = 0, max_iteration_ = 0, interval_ = 1;
  std::vector<Chart> charts_;
  ClassNames names_;
  std::optional<Checkpoint::Best> best_;
  Table settings_;
  Document samples_;
  Clock::time_point written_;

  // While a test runs, only its thread touches these.
  std::optional<Judge> judge_;
  std::vector<Gallery::Picture> being_drawn_;
};

}  // namespace

std::unique_ptr<TrainingObserver> make_training_report(const std::string& path) {
  return std::make_unique<TrainingReport>(path);
}

}  // namespace caffe
