#include "compress/pruner.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <map>

#include "report/document.hpp"

namespace caffe {
namespace {

// Why a layer is never pruned, or null.
const char* exemption(const ConvWeights& conv) {
  const std::vector<Index>& sizes = conv.node->param_shapes[0].sizes();
  if (conv.is_narrow()) return "under 32 input and output channels";
  if (conv.is_depthwise()) return "depthwise";
  if (std::any_of(sizes.begin() + 2, sizes.end(), [](Index side) { return side < 3; }))
    return "a kernel under 3x3";
  return nullptr;
}

float fraction_for(const ConvWeights& conv, float fraction) {
  if (exemption(conv) != nullptr) return 0;
  return conv.is_wide() ? fraction : fraction / 2;
}

}  // namespace

Pruner::Pruner(const Settings& solver)
    : location_(solver.location("sparsity_target")),
      display_(solver.at_least("display_sparsity", 0)),
      keeps_zeros_(solver.text("sparse_mode") == "SPARSE_UPDATE") {
  if (!keeps_zeros_) return;
  target_ = solver.within("sparsity_target", 0, 1);
  if (target_ == 0) return;  // the zeros are kept, but none are added
  interval_ = solver.at_least("sparsity_step_iter", 1);
  first_step_ = round_up(solver.at_least("sparsity_start_iter", 0), interval_);
  caps_ = {solver.within("sparsity_threshold_maxratio", 0),
           solver.within("sparsity_threshold_value_max", 0)};
  // Only caffe-jacinto 0.16 reads this field, so it applies only if it is set explicitly.
  const char* counts_ahead = "sparsity_itr_increment_bfr_applying";
  lead_ = solver.has(counts_ahead) && solver.flag(counts_ahead) ? 1 : 0;
  fraction_step_ = solver.within("sparsity_step_factor", 0, 1);
  first_fraction_ = solver.within("sparsity_start_factor", 0, 1);
}

Index Pruner::steps_before(Index iteration) const {
  const Index first = first_step_ < lead_ ? interval_ : first_step_;
  return divide_up(max<Index>(iteration - first, 0), interval_);
}

std::optional<float> Pruner::fraction_by(Index iteration) const {
  const Index steps = min(steps_before(iteration + 1), std::ssize(ramp_));
  return steps > 0 ? std::optional(ramp_[steps - 1]) : std::nullopt;
}

bool Pruner::prunes_at(Index iteration) const {
  const Index steps = steps_before(iteration + 1);
  return steps > steps_before(iteration) && steps <= std::ssize(ramp_);
}

void Pruner::start(const Executor& net, Index iteration, Index max_iter) {
  net_ = &net;
  max_iter_ = max_iter;
  // Summed in float32, as caffe-jacinto does: that decides which step is the last.
  const float limit = std::min(target_ + 0.15F, 0.95F);
  const Index steps = target_ > 0 ? steps_before(max_iter + 1) : 0;
  float fraction = first_fraction_;
  while (fraction <= limit && std::ssize(ramp_) < steps) {
    ramp_.push_back(fraction);
    fraction += fraction_step_;
  }
  convs_ = conv_weights(net.graph());
  if (!keeps_zeros_) return;
  for (const ConvWeights& conv : convs_) conv.node->params[0]->keeps_zeros = true;
  if (iteration >= max_iter_) return;
  warn_if_short("can reach only", [&](const ConvWeights& conv) {
    return std::max<double>(count_zeros(net.device(), conv.weights()).fraction(),
                            fraction_for(conv, fraction_by(max_iter_).value_or(0)));
  });
}

// A final pruning step can follow the last update.
bool Pruner::is_due(Index iteration) const {
  return displays(iteration) || prunes_at(iteration + lead_) ||
         (iteration + 1 == max_iter_ && prunes_at(max_iter_));
}

void Pruner::after_update(Index iteration) {
  prune_at(iteration + lead_);
  if (lead_ == 0 && iteration + 1 == max_iter_) prune_at(max_iter_);
  if (!displays(iteration)) return;
  LOG(INFO) << "Sparsity after update:";
  log_sparsity(*net_);
}

void Pruner::prune_at(Index iteration) {
  if (!prunes_at(iteration)) return;
  Device& device = net_->device();
  const double achieved = count_zeros(device, convs_).fraction();
  if (achieved >= target_) return;
  const float fraction = fraction_by(iteration).value();
  LOG(INFO) << "Finding and applying sparsity: sparsity_target=" << target_
            << " sparsity_factor=" << fraction << " sparsity_achieved=" << achieved
            << " iter=" << iteration;
  for (const ConvWeights& conv : convs_) {
    if (exemption(conv) != nullptr) continue;
    std::vector<float> weights = read(device, conv.weights()).values;
    const std::size_t length = weights.size() / conv.outputs;
    for (std::size_t first = 0; first < weights.size(); first += length)
      prune(std::span(weights).subspan(first, length), fraction_for(conv, fraction), caps_);
    write(device, weights, conv.mutable_weights());
  }
}

void Pruner::finish() {
  if (display_ > 0) {
    LOG(INFO) << "Sparsity after training:";
    log_sparsity(*net_);
  }
  warn_if_short("ends at", [&](const ConvWeights& conv) {
    return count_zeros(net_->device(), conv.weights()).fraction();
  });
}

std::string Pruner::obstacle(const ConvWeights& conv, double fraction) const {
  if (const char* reason = exemption(conv)) return concat("never pruned: ", reason);
  const std::optional<float> last = fraction_by(max_iter_);
  if (!last) return "no pruning step comes by max_iter with a sparsity_factor within its limit";
  const auto per_channel =
      static_cast<double>(conv.weights().count()) / static_cast<double>(conv.outputs);
  if (fraction < fraction_for(conv, *last) - 1 / per_channel)
    return "held back by sparsity_threshold_maxratio or sparsity_threshold_value_max";
  if (!conv.is_wide())
    return "pruned with half the sparsity_factor: under 32 input or output channels";
  return concat("the last pruning step has a sparsity_factor of ", *last);
}

void Pruner::warn_if_short(std::string_view verb,
                           const std::function<double(const ConvWeights&)>& fraction) const {
  if (target_ == 0) return;
  double zeros = 0;
  double weights = 0;
  std::multimap<double, std::string, std::greater<>> obstacles;  // largest shortfall first
  for (const ConvWeights& conv : convs_) {
    if (!conv.counts) continue;
    const auto count = static_cast<double>(conv.weights().count());
    const double own = fraction(conv);
    zeros += own * count;
    weights += count;
    if (own >= target_) continue;
    obstacles.emplace((target_ - own) * count,
                      concat("    ", quote(conv.node->spec.name), ": ", fixed(own, 3), " of ",
                             conv.weights().count(), " weights; ", obstacle(conv, own)));
  }
  if (weights == 0) return location_.warn("the net has no Convolution weights to prune");
  if (static_cast<float>(zeros / weights) >= target_) return;
  location_.warn("sparsity_target is ", target_, ", but this run ", verb, " ",
                 fixed(zeros / weights, 3), ". These layers fall furthest short of the target:");
  constexpr std::size_t kMaxShown = 8;
  std::size_t shown = 0;
  for (const auto& [shortfall, line] : obstacles) LOG_IF(WARNING, shown++ < kMaxShown) << line;
}

}  // namespace caffe
