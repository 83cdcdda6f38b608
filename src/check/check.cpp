#include "check/check.hpp"

#include <algorithm>
#include <iomanip>
#include <ostream>

#include "compress/pruner.hpp"
#include "data/label_histogram.hpp"
#include "exec/log_summary.hpp"
#include "graph/gradients.hpp"
#include "graph/validate_labels.hpp"
#include "graph/weights.hpp"
#include "judge/whole_images.hpp"
#include "layers/detection/agreement.hpp"
#include "solver/best_score.hpp"
#include "solver/coverage.hpp"
#include "solver/evaluation.hpp"
#include "solver/intervals.hpp"
#include "solver/lr_schedule.hpp"
#include "solver/optimizer.hpp"
#include "solver/snapshots.hpp"
#include "solver/weight_average.hpp"
#include "transform/class_names.hpp"

namespace caffe {
namespace {

bool has_phases(const Settings& net) {
  return std::ranges::any_of(net.blocks("layer"), [](const Settings& layer) {
    return layer.has("include") || layer.has("exclude");
  });
}

// Public data sets have such boxes, and training copes with them.
void warn_of_odd_boxes(const Node& source, const LabelHistogram& histogram) {
  const auto warn = [&](const LabelHistogram::Entry& boxes, const char* what) {
    if (boxes.count > 0)
      source.spec.location().warn(counted(boxes.count, "object"), what, ", in ", boxes.where());
  };
  warn(histogram.boxes_without_area, " with a box of no area will be dropped");
  warn(histogram.boxes_outside, " with a box that reaches outside the image will be clipped");
}

}  // namespace

Checker::Checker(NetContext context, std::vector<std::string> weights, std::string class_names_file,
                 Preview* preview, std::ostream& out)
    : context_(context),
      test_context_(std::move(context)),
      weights_(std::move(weights)),
      class_names_file_(std::move(class_names_file)),
      preview_(preview),
      out_(out) {
  context_.problems = test_context_.problems = &problems_;
}

void Checker::check_solver(const std::string& path, const NetVariant& variant) {
  tolerate(&problems_, [&] {
    const Settings solver = read_solver(path);
    tolerate(&problems_, [&] { return SolverIntervals(solver); });
    std::optional<BestScore> best;
    tolerate(&problems_, [&] { best.emplace(solver); });
    tolerate(&problems_, [&] { return LrSchedule(solver); });
    int history_sets = 1;
    tolerate(&problems_, [&] { history_sets = Optimizer::Rule(solver).history_sets(); });
    tolerate(&problems_, [&] { history_sets += WeightAverage::read_decay(solver) > 0 ? 1 : 0; });
    if (solver.flag("test_whole_images")) score_whole_images(test_context_);
    tolerate(&problems_, [&] { return Pruner(solver); });
    tolerate(&problems_, [&] { Snapshots(solver).check_folder(); });
    if (weights_.empty()) weights_ = initial_weights(solver);
    mismatch_ = shape_mismatch(solver);
    const SolverNets nets(solver, variant);
    for (const char* field : {"random_seed", "solver_mode", "device_id", "test_device"})
      solver.skip(field);
    if (problems().empty()) solver.warn_unread();
    const Nets built = check_nets(nets.train, nets.tests, true);
    if (!problems().empty()) return;
    Snapshots(solver).check_size(built.train->graph(), history_sets);
    tolerate(&problems_, [&] { return SolverIntervals(Lengths(solver, *built.train)); });
    best.value().find_output(built.tests);
  });
}

void Checker::check_model(const std::string& path, NetVariant variant) {
  tolerate(&problems_, [&] {
    const Settings net = read_net(path);
    std::optional<NetDescription> train;
    std::vector<SolverNets::Test> tests;
    variant.phase = NetPhase::kTrain;
    if (has_phases(net)) train = describe_net(net, variant);
    variant.phase = NetPhase::kTest;
    tests.push_back({describe_net(net, variant)});
    // A net may have data for one phase only.
    if (train && train->lacks_data()) train.reset();
    if (train && tests[0].net.lacks_data()) tests.clear();
    if (train && !tests.empty()) warn_if_detection_layers_disagree(*train, tests[0].net);
    check_nets(train, tests, false);
  });
}

Checker::Nets Checker::check_nets(const std::optional<NetDescription>& train,
                                  const std::vector<SolverNets::Test>& tests, bool needs_loss) {
  tolerate(&problems_,
           [&] { names_ = any_class_names(train ? *train : tests.at(0).net, class_names_file_); });
  Nets nets{train ? check_net(*train, "Train net", context_, {.backward = true}) : nullptr};
  const std::unique_ptr<Executor>& trained = nets.train;
  const bool is_complete = trained && trained->graph().nodes.size() >= train->layers.size();
  if (is_complete && needs_loss) tolerate(&problems_, [&] { require_loss(trained->graph()); });
  for (const SolverNets::Test& test : tests) {
    const std::unique_ptr<Executor>& net =
        nets.tests.emplace_back(check_net(test.net, train ? "Test net" : "Net", test_context_,
                                          {.partner = is_complete ? trained.get() : nullptr}));
    if (!net || net->graph().nodes.size() < test.net.layers.size()) continue;
    tolerate(&problems_, [&] { return Test(*net, test.batches, test.scoring); });
    tolerate(&problems_, [&] { net->start_saving_results(); });
    check_image_lists(net->graph(), &problems_);
  }
  return nets;
}

std::unique_ptr<Executor> Checker::check_net(const NetDescription& description, const char* role,
                                             const NetContext& context,
                                             const ExecutorOptions& options) {
  std::unique_ptr<Executor> net;
  if (!tolerate(&problems_,
                [&] { net = std::make_unique<Executor>(description, context, options); }))
    return nullptr;
  const Graph& graph = net->graph();
  if (graph.nodes.empty()) return nullptr;
  if (graph.nodes.size() >= description.layers.size()) log_summary(role, *net);
  for (const Node& node : graph.nodes) {
    const auto* source = node.layer->as<DataSource>();
    if (source == nullptr || source->label_histogram() == nullptr) continue;
    print_histogram(node, *source->label_histogram(), role);
    warn_of_odd_boxes(node, *source->label_histogram());
  }
  validate_labels(graph, &problems_);
  if (preview_ != nullptr)
    tolerate(&problems_,
             [&] { preview_->add(graph, options.backward ? "train" : "test", names_); });
  if (options.partner == nullptr && !weights_.empty()) {
    tolerate(&problems_, [&] {
      load_weights(graph, net->device(), weights_,
                   options.backward ? MissingWeights::kWarn : MissingWeights::kFail, mismatch_,
                   &problems_);
    });
  }
  if (options.backward && problems().empty()) validate_initial_weights(graph, net->device());
  return net;
}

void Checker::print_histogram(const Node& source, const LabelHistogram& histogram,
                              const char* role) {
  out_ << role << ", layer " << quote(source.spec.name) << ": " << histogram.samples
       << " samples\n";
  if (source.tops.size() < 2 || histogram.labels.empty()) return;
  Index total = 0;
  for (const auto& [label, entry] : histogram.labels) total += entry.count;
  const auto row = [&](const auto& label, const auto& count, const auto& percentage,
                       const auto& samples, const std::string& name) {
    out_ << std::setw(7) << label << std::setw(14) << count << std::setw(9) << percentage
         << std::setw(10) << samples << (name.empty() ? "" : "  " + printable(name)) << '\n';
  };
  row("class", "count", "percent", "samples", "");
  for (const auto& [label, entry] : histogram.labels) {
    const auto name = names_.find(static_cast<Index>(std::clamp(label, -1.0F, 1e9F)));
    row(label, entry.count,
        concat(std::fixed, std::setprecision(2),
               100.0 * static_cast<double>(entry.count) / static_cast<double>(total), '%'),
        entry.samples, name != names_.end() ? name->second : "");
  }
}

}  // namespace caffe
