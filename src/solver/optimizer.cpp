#include "solver/optimizer.hpp"

#include <cmath>

#include "format/stored.hpp"
#include "graph/parameters.hpp"

namespace caffe {
namespace {

using Type = ops::UpdateRule::Type;

const std::vector<std::string> kTypeNames{"SGD",      "Nesterov", "AdaGrad", "RMSProp",
                                          "AdaDelta", "Adam",     "AdamW"};

Type read_type(const Settings& solver) {
  if (!solver.has("solver_type")) {
    return static_cast<Type>(solver.choice("type", kTypeNames));
  }
  if (solver.has("type"))
    solver.location("solver_type").fail("give type or solver_type, but not both");
  return static_cast<Type>(
      solver.choice("solver_type", {"SGD", "NESTEROV", "ADAGRAD", "RMSPROP", "ADADELTA", "ADAM"}));
}

float fraction(const Settings& solver, std::string_view field) {
  const float value = solver.number(field);
  if (value < 0 || value >= 1) {
    solver.location(field).fail(field, " is ", value, "; it must be at least 0 and below 1");
  }
  return value;
}

float positive(const Settings& solver, std::string_view field) {
  const float value = solver.number(field);
  if (value <= 0) solver.location(field).fail(field, " is ", value, "; it must be above 0");
  return value;
}

bool is_adam(Type type) { return type == Type::kAdam || type == Type::kAdamW; }

// Caffe's Adam has no momentum unless it is given one. AdamW has PyTorch's.
float read_momentum(const Settings& solver) {
  const Type type = read_type(solver);
  if (type == Type::kAdamW && !solver.has("momentum")) return 0.9F;
  return is_adam(type) ? fraction(solver, "momentum") : solver.within("momentum", 0, 1);
}

// The rules of one family keep the same history.
std::string family_of(const std::string& name) {
  if (name == "Nesterov") return "SGD";
  return name == "AdamW" ? "Adam" : name;
}

}  // namespace

Optimizer::Rule::Rule(const Settings& solver)
    : name(kTypeNames[static_cast<std::size_t>(read_type(solver))]),
      update{.type = read_type(solver),
             .momentum = read_momentum(solver),
             .l1 = solver.choice("regularization_type", {"L2", "L1"}) == 1,
             .clip = solver.number("clip_gradients"),
             .gradient_scale = 1 / static_cast<float>(solver.at_least("iter_size", 1))},
      weight_decay(solver.number("weight_decay")) {
  if (update.clip == 0)
    solver.location("clip_gradients")
        .warn("clip_gradients is 0, which zeroes every gradient; -1 switches it off");
  if (update.type == Type::kRmsProp) update.square_decay = fraction(solver, "rms_decay");
  if (is_adam(update.type)) update.square_decay = fraction(solver, "momentum2");
  if (update.type != Type::kSgd && update.type != Type::kNesterov)
    update.delta = solver.number("delta");
  if ((update.type == Type::kAdaGrad || update.type == Type::kRmsProp) && update.momentum != 0) {
    solver.location("momentum").fail(name, " takes no momentum");
  }
  if (update.type != Type::kSgd) return;
  if (solver.flag("larc")) {
    local_rates = {positive(solver, "larc_eta"), 0,
                   solver.choice("larc_policy", {"scale", "clip"}) == 1};
  } else if (solver.flag("local_lr_auto")) {
    local_rates = {positive(solver, "local_gw_ratio"), weight_decay, false};
  }
}

int Optimizer::Rule::history_sets() const {
  return update.type == Type::kAdaDelta || is_adam(update.type) ? 2 : 1;
}

Optimizer::Optimizer(Rule rule, const Executor& net)
    : rule_(std::move(rule)),
      ranks_(static_cast<float>(shard_of(net.ranks()).ranks)),
      device_(net.device()),
      fault_(net.fault()),
      parameters_(distinct_parameters(net.graph())),
      squared_norm_(device_, {}, Element::kFloat64) {
  history_.resize(parameters_.size() * rule_.history_sets());
  for (std::size_t i = 0; i < history_.size(); ++i) {
    Parameter& parameter = *parameters_[i % parameters_.size()];
    if (!parameter.gradient && parameter.lr_mult == 0) continue;
    // Weights that no loss depends on still decay.
    if (!parameter.gradient) parameter.gradient = OwnedTensor(device_, history_shape(i));
    history_[i] = OwnedTensor(device_, history_shape(i));
  }
}

void Optimizer::tabulate_parameters() {
  std::vector<ops::ParameterChunk> wholes;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Parameter& p = *parameters_[i];
    if (!p.gradient) continue;
    const std::size_t second = i + parameters_.size();
    wholes.push_back(
        {.count = p.values().count(),
         .lr_mult = p.lr_mult,
         .decay_mult = p.decay_mult,
         .weights = p.values().data(),
         .gradient = p.gradient.data(),
         .history = history_[i].data(),
         .second_history = second < history_.size() ? history_[second].data() : nullptr,
         .leads = p.lr_mult > 0 ? 1 : 0,
         .keeps_zeros = p.keeps_zeros});
  }
  chunks_ = Chunks(device_, wholes);
  if (rule_.local_rates && chunks_.memory)
    chunk_norms_ = device_.allocate(chunks_.table.count * sizeof(ops::SumPair));
}

void Optimizer::update(Index iteration, double rate) {
  if (!chunks_.memory) tabulate_parameters();  // only now, since hooks may still change them
  const ops::ChunkTable& table = chunks_.table;
  ops::UpdateRule rule = rule_.update;
  // The all-reduce sums the ranks' gradients, and the update needs their mean.
  rule.gradient_scale /= ranks_;
  rule.clip *= ranks_;
  const auto decoupled_decay = static_cast<float>(rate * rule_.weight_decay);
  if (is_adam(rule.type)) {
    const double correction = std::sqrt(1 - std::pow(rule.square_decay, iteration + 1));
    rate *= correction / (1 - std::pow(rule.momentum, iteration + 1));
    // PyTorch adds its epsilon after the correction, and Caffe before.
    if (rule.type == Type::kAdamW) rule.delta *= static_cast<float>(correction);
  }
  double* squared_norm = rule.clip >= 0 ? squared_norm_.data<double>() : nullptr;
  if (squared_norm != nullptr)
    device_.run(ops::SquaredGradientNorm{table.cells(), table, squared_norm});
  const ops::UpdateWeights update{.parameters = table,
                                  .rule = rule,
                                  .base_rate = static_cast<float>(rate),
                                  .base_decay = rule_.weight_decay,
                                  .squared_norm = squared_norm,
                                  .fault = fault_,
                                  .decoupled_decay = decoupled_decay};
  if (const auto& local = rule_.local_rates; local && table.count > 0) {
    auto* norms = static_cast<ops::SumPair*>(chunk_norms_.get());
    device_.run(ops::ChunkNorms{{}, table, norms});
    device_.run(ops::SetLocalRates{update, norms, local->eta, local->decay, local->clips});
  }
  for (const ParameterPointer& parameter : parameters_) {
    if (parameter->gradient) parameter->mark_changed();  // the table has their addresses
  }
  device_.run(update);
}

std::vector<Array> Optimizer::history() const {
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < history_.size(); ++i) {
    const Shape& shape = history_shape(i);
    arrays.push_back(history_[i] ? read(device_, history_[i])
                                 : Array{shape, std::vector<float>(shape.count())});
  }
  return arrays;
}

std::size_t Optimizer::history_bytes() const {
  std::size_t bytes = 0;
  for (const Tensor& tensor : history_) bytes += tensor ? tensor.bytes() : 0;
  return bytes;
}

void Optimizer::restore(std::vector<Array> history, const std::string& type) {
  if (!type.empty() && family_of(type) != family_of(rule_.name))
    fail("it was written by ", quote(type), ", whose history is of no use to ", rule_.name,
         "; start from its caffemodel with -weights");
  if (history.size() != history_.size()) {
    const char* cause = "it is incomplete, or from another net";
    if (history.size() == 2 * history_.size()) cause = "it was written by Adam or AdaDelta";
    if (history.size() == parameters_.size())
      cause = "it was written by SGD, Nesterov, AdaGrad or RMSProp";
    fail("the state has ", history.size(), " history blobs, and ", rule_.name, " needs ",
         history_.size(), " for this net: ", cause);
  }
  for (std::size_t i = 0; i < history.size(); ++i) {
    // caffe-jacinto 0.15 has BatchNorm's scale and bias before its statistics.
    const auto blobs = history.begin() + static_cast<Index>(i);
    if (i + 4 < history.size() &&
        parameters_[i % parameters_.size()]->kind == ParameterSpec::Kind::kStatistic &&
        history_shape(i + 2).count() == 1 && blobs[4].values.size() == 1 &&
        blobs[2].values.size() > 1) {
      std::rotate(blobs, blobs + 2, blobs + 5);
    }
    if (!fits(history[i].shape, history_shape(i), /*four_axes=*/true)) {
      fail("history blob ", i, " has shape ", history[i].shape, ", but the net needs ",
           history_shape(i));
    }
    if (history_[i]) write(device_, history[i].values, history_[i]);
  }
}

}  // namespace caffe
