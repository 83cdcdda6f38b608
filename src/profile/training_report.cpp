#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "format/files.hpp"
#include "profile/json.hpp"
#include "profile/training_observers.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

constexpr auto kRefreshInterval = std::chrono::seconds(3);
constexpr Index kMaxLossPoints = 2000;

class TrainingReport final : public TrainingObserver {
 public:
  explicit TrainingReport(std::string path) : path_(std::move(path)) { prepare_file(path_); }

  void started(const Run& run) override {
    title_ = run.net.graph().name.empty() ? run.net.graph().location.file : run.net.graph().name;
    iteration_ = run.iteration;
    max_iteration_ = run.max_iteration;
    // Uses the log's display interval if there is one, to avoid extra GPU synchronizations.
    const Index every = run.display > 0 ? run.display : max<Index>(1, run.max_iteration / 200);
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

  void tested(Index iteration, std::size_t net, const Scores& scores) override {
    for (const auto& [name, values, classes] : scores.figures()) {
      const std::string title = net == 0 ? "Test: " + name : concat("Test net #", net, ": ", name);
      for (std::size_t i = 0; i < values.size(); ++i) {
        const std::string curve = !classes.empty()    ? concat("class ", classes[i])
                                  : values.size() > 1 ? concat("class ", i)
                                                      : name;
        add(title, curve, iteration, values[i]);
      }
    }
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
    Json data = Json::array();
    for (const Chart& chart : charts_) {
      document.parts.emplace_back(chart);
      for (const auto& [name, points] : chart.curves)
        data.push_back({{"chart", chart.title}, {"curve", name}, {"points", points}});
    }
    for (const Chart& chart : charts_) {
      if (chart.curves.size() > 1)
        document.parts.insert(document.parts.end(), {Heading{chart.title}, latest_by_class(chart)});
    }
    written_ = Clock::now();
    write_file(path_, render_html(document, {.reloads = outcome.empty(), .data = to_text(data)}));
  }

  std::string path_, title_;
  Index iteration_ = 0, max_iteration_ = 0, interval_ = 1;
  std::vector<Chart> charts_;
  Clock::time_point written_;
};

}  // namespace

std::unique_ptr<TrainingObserver> make_training_report(const std::string& path) {
  return std::make_unique<TrainingReport>(path);
}

}  // namespace caffe
