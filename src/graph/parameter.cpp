#include "graph/parameter.hpp"

namespace caffe {

Parameter::Parameter(const ParameterSpec& spec, Random random)
    : kind(spec.kind), filler_(spec.filler), random_(random) {
  storage_->values.shape = spec.shape;
}

void Parameter::allocate(Device& device) {
  if (values()) return;
  storage_->values = OwnedTensor(device, values().shape);
  filler_.fill(device, mutable_values(), random_);
}

const OwnedTensor& Parameter::mutable_values() {
  mark_changed();
  return values();
}

void Parameter::mark_changed() {
  ++storage_->version;
  storage_->packed.clear();
}

Buffer Parameter::expose() {
  ++storage_->exposures;
  storage_->packed.suspend();
  return {values().address, [storage = storage_](void* /*values*/) {
            ++storage->version;
            storage->packed.resume();
            --storage->exposures;
          }};
}

std::optional<std::uint64_t> Parameter::version() const {
  return storage_->exposures > 0 ? std::nullopt : std::optional(storage_->version.load());
}

void Parameter::share_values_of(const Parameter& owner) {
  owner.storage_->version = max(owner.storage_->version.load(), storage_->version.load()) + 1;
  storage_ = owner.storage_;
}

const Tensor& Parametrization::result(Device& device, const Shape& shape) {
  if (!result_) result_ = OwnedTensor(device, shape);
  return result_;
}

void Parametrization::refresh(const Call& call, const Parameter& parameter) {
  if (is_pure() && version_ && version_ == parameter.version()) return;
  packed_.clear();
  derive(call, {{result_.shape}, parameter.values().address}, result_);
  version_ = parameter.version();
}

}  // namespace caffe
