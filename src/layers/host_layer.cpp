#include "layers/host_layer.hpp"

#include <algorithm>
#include <utility>

#include "ops/elementwise.hpp"

namespace caffe {
namespace {

void download_values(Device& device, Tensors tensors, const Blobs& blobs) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    blobs[i]->reshape(tensors[i].shape);
    if (tensors[i].count() == 0) continue;
    device.download(tensors[i].address, blobs[i]->data(), tensors[i].bytes());
  }
}

void require_shape(const Blob& blob, const Tensor& tensor) {
  if (blob.count() != tensor.count())
    fail("it has reshaped a blob of ", tensor.shape, " to ", blob.shape(),
         "; only tops may change, and not in the backward pass");
}

}  // namespace

void Blob::reshape(const Shape& shape) {
  if (shape.count() > capacity_ || !memory_) {
    memory_ = std::make_shared<float[]>(2 * shape.count() + 1);
    capacity_ = shape.count();
  }
  shape_ = shape;
}

HostLayer::HostLayer(const LayerSetup& setup, const LayerTypes::mapped_type& make)
    : Layer({.bottoms = {0, Arity::kAny}, .tops = {0, Arity::kAny}, .takes_empty_bottoms = true}) {
  const LayerSpec& spec = setup.spec;
  const Settings settings = setup.block("python_param");
  settings.skip("share_in_parallel");
  custom_ = make({spec.name, spec.phase, settings.text("module"), settings.text("layer"),
                  settings.text("param_str"), setup.shard.rank, setup.shard.ranks});
  while (bottoms_.size() < spec.bottoms.size()) bottoms_.push_back(std::make_shared<Blob>());
  for (const std::string& top : spec.tops) {
    const std::size_t namesake = std::ranges::find(spec.bottoms, top) - spec.bottoms.begin();
    tops_.push_back(namesake < bottoms_.size() ? bottoms_[namesake] : std::make_shared<Blob>());
  }
}

std::vector<Shape> HostLayer::infer(Shapes bottoms) const {
  if (!reshaped_for_ || !std::ranges::equal(*reshaped_for_, bottoms)) {
    reshaped_for_.reset();
    for (std::size_t i = 0; i < bottoms.size(); ++i) bottoms_[i]->reshape(bottoms[i]);
    if (!std::exchange(is_set_up_, true)) custom_->setup(bottoms_, tops_);
    custom_->reshape(bottoms_, tops_);
    reshaped_for_.emplace(bottoms.begin(), bottoms.end());
  }
  std::vector<Shape> shapes(tops_.size());
  std::ranges::transform(tops_, shapes.begin(), &Blob::shape);
  return shapes;
}

std::vector<ParameterSpec> HostLayer::parameters(Shapes /*bottoms*/) const {
  std::vector<ParameterSpec> specs;
  for (const auto& blob : custom_->blobs)
    specs.push_back(
        {blob->shape(), Filler(std::vector(blob->data(), blob->data() + blob->count()))});
  return specs;
}

void HostLayer::measure(const Call& call) {
  download_values(call.device, call.bottoms, bottoms_);
  download_values(call.device, call.params, custom_->blobs);
  custom_->reshape(bottoms_, tops_);
  custom_->forward(bottoms_, tops_);
  for (std::size_t i = 0; i < call.params.size(); ++i) {  // some hold running statistics
    require_shape(*custom_->blobs[i], call.params[i]);
    call.device.upload(custom_->blobs[i]->data(), call.params[i].address, call.params[i].bytes());
  }
}

View<const float> HostLayer::bottom_as_left(std::size_t bottom) const {
  if (std::ranges::count(tops_, bottoms_[bottom]) > 0) return {};  // it works in place
  return {bottoms_[bottom]->shape(), bottoms_[bottom]->data()};
}

std::optional<Array> HostLayer::top(std::size_t index) const {
  const Blob& blob = *tops_[index];
  return Array{blob.shape(), {blob.data(), blob.data() + blob.count()}};
}

void HostLayer::set_top(std::size_t index, const View<const float>& values) {
  tops_[index]->reshape(values.shape);
  std::ranges::copy(values, tops_[index]->data());
}

void HostLayer::forward(const Call& call) {
  for (std::size_t i = 0; i < tops_.size(); ++i) {
    require_shape(*tops_[i], call.tops[i]);
    if (call.tops[i].count() == 0) continue;
    call.device.upload(tops_[i]->data(), call.tops[i].address, call.tops[i].bytes());
  }
}

void HostLayer::backward(const Call& call) {
  const auto wanted = [](const Tensor& gradient) { return bool{gradient}; };
  std::vector<bool> propagate_down(bottoms_.size());
  std::transform(call.bottom_gradients.begin(), call.bottom_gradients.end(), propagate_down.begin(),
                 wanted);
  for (std::size_t i = 0; i < tops_.size(); ++i) {
    const Tensor& gradient = call.top_gradients[i];
    require_shape(*tops_[i], gradient);
    if (gradient.count() == 0) continue;
    call.device.download(gradient.address, tops_[i]->diff(), gradient.bytes());
  }
  for (const auto& blob : custom_->blobs) std::fill_n(blob->diff(), blob->count(), 0);

  custom_->backward(tops_, propagate_down, bottoms_);

  for (std::size_t i = 0; i < bottoms_.size(); ++i) {
    const Tensor& gradient = call.bottom_gradients[i];
    if (!gradient || gradient.count() == 0) continue;
    require_shape(*bottoms_[i], gradient);
    call.device.upload(bottoms_[i]->diff(), gradient.address, gradient.bytes());
  }
  for (std::size_t i = 0; i < call.param_gradients.size(); ++i) {
    const Tensor& sum = call.param_gradients[i];
    if (!sum) continue;
    require_shape(*custom_->blobs[i], sum);
    const auto* term =
        static_cast<const float*>(call.device.stage(custom_->blobs[i]->diff(), sum.bytes()));
    call.device.run(
        ops::WeightedSum{.count = sum.count(), .a = sum.data(), .b = term, .y = sum.data()});
  }
}

}  // namespace caffe
