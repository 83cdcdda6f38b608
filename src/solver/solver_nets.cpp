#include "solver/solver_nets.hpp"

#include "layers/detection/agreement.hpp"
#include "layers/registry.hpp"
#include "solver/lengths.hpp"

namespace caffe {
namespace {

Settings read_named_net(const Settings& solver, std::string_view field, const std::string& path,
                        int index = 0) {
  return solver.location(field, index).with_context([&] { return read_net(path); });
}

// As in Caffe, a solver lets a net's own `state` choose its phase.
NetPhase phase_in_solver(const Settings& net, NetPhase otherwise) {
  NetVariant variant{otherwise};
  merge_state(net.block("state"), variant);
  return variant.phase;
}

// One for each test net. Without `test_iter` to say how many there are, that is `otherwise`.
std::vector<Index> test_batches(const Settings& solver, std::size_t otherwise) {
  std::vector<Index> batches = solver.integers("test_iter");
  for (int i = 0; i < std::ssize(batches); ++i) {
    if (batches[i] < 0)
      solver.location("test_iter", i).fail("test_iter is ", batches[i], "; it cannot be negative");
  }
  if (!solver.flag("test_whole_set")) return batches;
  if (!batches.empty())
    solver.location("test_whole_set").fail("give test_iter or test_whole_set, but not both");
  batches.assign(otherwise, kWholeSet);
  return batches;
}

}  // namespace

SolverNets::SolverNets(const Settings& solver, const NetVariant& requested) {
  std::vector<std::string> given;
  for (const char* field : {"net", "net_param", "train_net", "train_net_param"}) {
    if (solver.has(field)) given.emplace_back(field);
  }
  if (given.empty()) solver.location().fail("net is missing: the solver names no net to train");
  if (given.size() > 1) solver.location(given[1]).fail("give only one of ", join(given, " and "));
  const std::string& field = given[0];
  const Settings main = field.ends_with("_param")
                            ? solver.block(field)
                            : read_named_net(solver, field, solver.text(field));
  NetVariant training{phase_in_solver(main, NetPhase::kTrain)};
  merge_state(solver.block("train_state"), training);
  if (requested.level) training.level = requested.level;
  training.stages.insert(training.stages.end(), requested.stages.begin(), requested.stages.end());
  train = describe_net(main, training);

  std::vector<Settings> nets = solver.blocks("test_net_param");
  int index = 0;
  for (const std::string& path : solver.texts("test_net")) {
    nets.push_back(read_named_net(solver, "test_net", path, index++));
  }
  const std::vector<Settings> states = solver.blocks("test_state");
  const std::vector<Index> batches =
      test_batches(solver, std::max({nets.size(), states.size(), std::size_t{1}}));
  while (field.starts_with("net") && nets.size() < batches.size()) nets.push_back(main);
  if (nets.empty() && solver.flag("test_whole_set"))
    solver.location("test_whole_set").fail("test_whole_set needs a net or a test_net");
  if (nets.size() != batches.size()) {
    solver.location("test_iter")
        .fail("there are ", batches.size(), " test_iter values for ", nets.size(), " test nets");
  }
  if (batches.empty() && Lengths(solver).at_least("test_interval", 0) > 0)
    solver.location("test_interval").warn("there is no test_iter, so nothing is tested");
  if (!states.empty() && states.size() != nets.size()) {
    solver.location("test_state")
        .fail("there are ", states.size(), " test_state blocks for ", nets.size(), " test nets");
  }
  for (std::size_t i = 0; i < nets.size(); ++i) {
    NetVariant testing{phase_in_solver(nets[i], NetPhase::kTest)};
    if (!states.empty()) merge_state(states[i], testing);
    const NetDescription net = describe_net(nets[i], testing);
    warn_if_detection_layers_disagree(train, net);
    tests.push_back({net, batches[i], DetectionScoring::of_solver(solver, net), nets[i], testing});
  }
  for (const char* inline_net : {"net_param", "train_net_param", "test_net_param"})
    solver.skip(inline_net);
}

std::vector<std::string> initial_weights(const Settings& solver) {
  return split(join(solver.texts("weights"), ","), ',');
}

ShapeMismatch shape_mismatch(const Settings& solver) {
  const auto asks = [&](const char* field) { return solver.has(field) && solver.flag(field); };
  const bool older = asks("ignore_mismatching_blobs");
  return asks("ignore_shape_mismatch") || older ? ShapeMismatch::kSkip : ShapeMismatch::kFail;
}

}  // namespace caffe
