// What an executor's passes leave on the device: their loss, or a fault to turn into a message.
#include <algorithm>
#include <cmath>

#include "exec/executor.hpp"
#include "graph/validate_labels.hpp"
#include "ops/ranks.hpp"
#include "ops/update.hpp"

namespace caffe {

double Executor::collect_loss(NonFinite non_finite) {
  PassStatus collected;
  device().download(status(), &collected, sizeof collected);
  const bool allowed =
      collected.fault.kind == Fault::Kind::kLossNotFinite && non_finite == NonFinite::kAllow;
  if (collected.fault.raised() && !allowed) report(collected.fault);
  device().zero(status(), sizeof collected);
  return collected.loss;
}

void Executor::move_loss(double* to, double factor) {
  device().run(ops::MoveLoss{.loss = &status()->loss, .factor = factor, .to = to});
}

void Executor::check_faults() {
  Fault found;
  device().download(fault(), &found, sizeof found);
  if (found.raised()) report(found);
}

// From here on, all ranks have the same loss, and all or none have a fault.
void Executor::all_reduce_status(Index pass) {
  PassStatus* own = status();
  device().run(ops::PackStatus{.loss = &own->loss, .fault = &own->fault, .shared = own->packed});
  ranks()->all_reduce({{.shape = {2}, .element = Element::kFloat64}, own->packed});
  device().run(ops::UnpackStatus{.shared = own->packed,
                                 .ranks = static_cast<double>(ranks()->shard.ranks),
                                 .loss = &own->loss,
                                 .fault = {&own->fault, 0, pass}});
}

void Executor::report(const Fault& fault) {
  faulty_pass_ = fault.pass;
  device().zero(status(), sizeof(PassStatus));
  run_collectively(ranks(), [&] {
    if (fault.kind == Fault::Kind::kLossNotFinite) report_divergence(fault);
    if (fault.kind != Fault::Kind::kOnAnotherRank) report_label(fault);
  });
  fail("a fault stopped the ranks, but none of them reported it");
}

void Executor::report_label(const Fault& fault) const {
  const Node& node = graph_.nodes[fault.layer];
  if (fault.kind == Fault::Kind::kImageOutOfRange) {
    node.spec.location().fail("region ", fault.item, " lies in image ", fault.value,
                              ", but the batch has ", counted(fault.bound, "image"));
  }
  std::size_t labels = 0;
  while (node.layer->role(labels) == Role::kData) ++labels;
  const auto* source = graph_.origin(node.bottoms[labels]).layer->as<DataSource>();
  std::string sample = source != nullptr ? source->describe_item(fault.pass, fault.item) : "";
  if (sample.empty()) sample = concat("item ", fault.item, " of the batch");
  const SourceLocation& location = node.spec.location();
  if (fault.kind == Fault::Kind::kTooManyLabels) {
    location.fail("the labels of ", sample, " need ", fault.value,
                  " steps, one each and one between repeats, but its input has only ", fault.bound);
  }
  if (fault.kind == Fault::Kind::kLengthOutOfRange)
    location.fail("the length ", fault.value, " is outside the valid range 0 to ", fault.bound,
                  ", in ", sample);
  if (fault.kind == Fault::Kind::kBlankLabel)
    location.fail("label ", fault.value, " is the blank, in ", sample);
  if (node.layer->role(labels) == Role::kLabels)
    location.fail(label_out_of_range(fault.value, fault.bound, sample));
  location.fail("the mask's position ", fault.value, " is outside the valid range 0 to ",
                fault.bound - 1, ", in ", sample);
}

// Reruns the forward pass one step at a time, to find the first value that is not finite. The fault
// has blocked all updates since, so the weights are still those of that pass.
void Executor::report_divergence(const Fault& fault) {
  progress_ = Progress::kNothing;
  fetch_data(fault.pass, {});
  reshape();
  const Node* first = &graph_.nodes[fault.layer];
  const auto broken = [&](const Operand& top) {
    return top.type.holds_floats() && !all_finite(read(device(), bound_->slot(top.slot)));
  };
  for (std::size_t i = 0; i < plan_->statistics_begin; ++i) {
    bound_->run(i, i + 1, {fault.pass});
    if (std::ranges::none_of(plan_->steps[i].tops, broken)) continue;
    first = &plan_->graph.nodes[plan_->steps[i].node];
    break;
  }
  device().zero(status(), sizeof(PassStatus));
  throw Divergence(concat(first->spec.location(), ": the loss is ",
                          std::isnan(fault.value) ? "NaN" : "infinite",
                          ", and this is the first layer with a value that is not finite"));
}

}  // namespace caffe
