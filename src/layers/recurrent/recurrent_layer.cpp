#include "layers/recurrent/recurrent_layer.hpp"

#include "layers/linear/projection.hpp"
#include "ops/fill.hpp"

namespace caffe {
namespace {

constexpr std::size_t kStatic =
    2;  // the position of z among the bottoms, and of Ws among the blobs

bool is_ocr_dialect(const LayerSpec& spec) { return spec.type == "Lstm"; }

std::size_t exposed_parts(const LayerSpec& spec, bool gated) {
  if (is_ocr_dialect(spec) || !spec.settings.block("recurrent_param").flag("expose_hidden"))
    return 0;
  return gated ? 2 : 1;
}

void copy_or_clear(Device& device, Index count, const float* from, float* to) {
  if (from == nullptr) return device.run(ops::FillConstant{.count = count, .value = 0, .y = to});
  device.run(ops::WeightedSum{.count = count, .a = from, .y = to});
}

}  // namespace

RecurrentLayer::RecurrentLayer(const LayerSetup& setup, bool gated)
    : RecurrentLayer(setup.spec,
                     setup.block(is_ocr_dialect(setup.spec) ? "lstm_param" : "recurrent_param"),
                     gated, exposed_parts(setup.spec, gated)) {}

RecurrentLayer::RecurrentLayer(const LayerSpec& spec, const Settings& settings, bool gated,
                               std::size_t exposed)
    : Layer({.bottoms = {exposed > 0 ? 2 + exposed : 1, is_ocr_dialect(spec) ? 2 : 3 + exposed},
             .tops = {1 + exposed, 1 + exposed}}),
      gated_(gated),
      exposed_(exposed),
      has_static_(spec.bottoms.size() > kStatic + exposed),
      hidden_blob_(has_static_ ? 3 : 2),
      units_(settings.at_least("num_output", 1)),
      weight_filler_(Filler::read(settings, "weight_filler")),
      bias_filler_(Filler::read(settings, "bias_filler")) {
  if (is_ocr_dialect(spec)) std::swap(bias_blob_, hidden_blob_);
}

std::vector<Shape> RecurrentLayer::infer(Shapes bottoms) const {
  const Shape& x = bottoms[0];
  if (x.rank() < 2) fail("its first bottom must be T x N x ..., not ", x);
  const Shape state{1, x[1], units_};
  const auto require = [&](bool fits, std::size_t bottom, const std::string& what) {
    if (!fits)
      fail("for an input of shape ", x, ", bottom ", bottom, " must be ", what, ", not ",
           bottoms[bottom]);
  };
  if (bottoms.size() > 1) {
    const Shape& cont = bottoms[1];
    require(cont.rank() > 0 && cont[0] == x[0] && cont.count() == x.count(0, 2), 1,
            concat(x.slice(0, 2), " continuation flags"));
  }
  if (has_static_)
    require(bottoms[kStatic].rank() > 0 && bottoms[kStatic][0] == x[1], kStatic,
            concat("a static input of ", x[1], " x ..."));
  for (std::size_t i = bottoms.size() - exposed_; i < bottoms.size(); ++i)
    require(bottoms[i] == state, i, concat("a state of ", state));
  return {state.with(0, x[0]), state, state};
}

std::vector<ParameterSpec> RecurrentLayer::parameters(Shapes bottoms) const {
  std::vector<ParameterSpec> specs(has_static_ ? 4 : 3);
  specs[0] = weights({width(), bottoms[0].count(2, bottoms[0].rank())});
  specs[bias_blob_] = bias(width());
  specs[hidden_blob_] = weights({width(), units_});
  if (has_static_)
    specs[kStatic] = weights({width(), bottoms[kStatic].count(1, bottoms[kStatic].rank())});
  return specs;
}

std::vector<TensorType> RecurrentLayer::saved(Shapes bottoms) const {
  const Index steps = bottoms[0][0];
  const Index streams = bottoms[0][1];
  const Shape states{steps + 1, streams, units_};
  return {{{steps, streams, width()}},
          {states},
          {gated_ ? states : Shape()},
          {{streams, width()}},
          {states.with(0, 2)}};
}

double RecurrentLayer::multiply_adds(Shapes bottoms) const {
  return static_cast<double>(width()) *
         (static_cast<double>(bottoms[0].count()) +
          static_cast<double>(bottoms[0].count(0, 2)) * static_cast<double>(units_));
}

ops::Recurrence RecurrentLayer::recurrence(const Call& call) const {
  const Shape& x = call.bottoms[0].shape;
  return {x[0],
          x[1],
          units_,
          gated_,
          data_or_null(call.bottoms, 1),
          call.params[hidden_blob_].data(),
          call.saved[kGates].data(),
          call.saved[kHidden].data(),
          call.saved[kCells].data()};
}

void RecurrentLayer::recur(const Call& call, const Tensor& h) {
  const ops::Recurrence r = recurrence(call);
  Projection(call, 0, r.rows()).forward(call.bottoms[0].data(), r.gates);
  ops::Recur loop{
      .r = r, .offsets = call.params[bias_blob_].data(), .offset_stride = 0, .y = h.data()};
  if (has_static_) {
    float* sums = call.saved[kStreamSums].data();
    Projection(call, kStatic, r.streams, bias_blob_).forward(call.bottoms[kStatic].data(), sums);
    loop.offsets = sums;
    loop.offset_stride = width();
  }

  const Index count = r.streams * units_;
  ops::RecurrentState first{};
  std::array<float*, 2> last{data_or_null(call.tops, 1), data_or_null(call.tops, 2)};
  if (exposed_ > 0) {
    first = {call.bottoms[call.bottoms.size() - exposed_].data(), call.bottoms.back().data()};
  } else if (r.continues != nullptr) {
    const auto [from, to] = carried_.enter(call.device, {2, r.streams, units_}, call.pass);
    first = {from, from + count};
    last = {to, to + count};
  }
  call.device.run(ops::StartRecurrence{r, first});
  call.device.run(loop);
  if (last[0] == nullptr) return;
  copy_or_clear(call.device, count, r.hidden + r.steps * count, last[0]);
  if (gated_) copy_or_clear(call.device, count, r.cells + r.steps * count, last[1]);
}

void RecurrentLayer::recur_backward(const Call& call, const float* dh) const {
  const ops::Recurrence r = recurrence(call);
  const Index count = r.streams * units_;
  float* dhidden = call.saved[kStateGradient].data();
  float* dcell = dhidden + count;
  copy_or_clear(call.device, count, data_or_null(call.top_gradients, 1), dhidden);
  copy_or_clear(call.device, count, data_or_null(call.top_gradients, 2), dcell);
  call.device.run(ops::RecurBackward{.r = r, .dy = dh, .dhidden = dhidden, .dcell = dcell});

  Projection(call, 0, r.rows(), bias_blob_)
      .backward(call.bottoms[0].data(), r.gates, call.bottom_gradients[0].data());
  Projection(call, hidden_blob_, r.rows()).backward(r.hidden, r.gates, nullptr);
  if (has_static_) backward_to_static_input(call, r);
  const Tensors first = call.bottom_gradients.last(exposed_);
  if (float* to = data_or_null(first, 0))
    call.device.run(ops::ScaleRows{
        .rows = r.streams, .width = units_, .factors = r.continues, .x = dhidden, .y = to});
  if (float* to = data_or_null(first, 1)) copy_or_clear(call.device, count, dcell, to);
}

void RecurrentLayer::backward_to_static_input(const Call& call, const ops::Recurrence& r) {
  const Tensor& sums = call.saved[kStreamSums];
  copy_or_clear(call.device, sums.count(), nullptr, sums.data());
  call.device.run(ops::ChannelSum{
      .view = AxisView{r.steps, sums.count(), 1}, .a = r.gates, .b = nullptr, .sums = sums.data()});
  Projection(call, kStatic, r.streams)
      .backward(call.bottoms[kStatic].data(), sums.data(), call.bottom_gradients[kStatic].data());
}

Name RecurrentLayer::recurrence_to_onnx(OnnxBuilder& onnx, const char* op,
                                        const std::vector<Index>& gates) const {
  if (onnx.bottoms.size() > 2) fail("ONNX's ", op, " has no static input, nor such a state");
  if (onnx.bottoms.size() > 1 && onnx.producers[1] != "ContinuationIndicator")
    fail("ONNX's ", op,
         " starts all sequences at step 0, so cont must be absent or a ContinuationIndicator's");
  const auto reordered = [&](std::size_t blob) {
    const Array& ours = onnx.params[blob];
    const Index size = ours.shape.count() / std::ssize(gates);
    Array theirs{ours.shape.rank() > 1 ? Shape{1, width(), ours.shape[1]} : Shape{1, width()}};
    for (const Index gate : gates)
      theirs.values.insert(theirs.values.end(), ours.values.begin() + gate * size,
                           ours.values.begin() + (gate + 1) * size);
    return theirs;
  };
  Array biases = reordered(bias_blob_);  // ONNX also wants a recurrent bias, here zero
  biases.shape = {1, 2 * width()};
  biases.values.resize(2 * width());
  const Name h = onnx(op,
                      {onnx.reshape(onnx.bottoms[0], {0, 0, -1}), onnx.floats(reordered(0)),
                       onnx.floats(reordered(hidden_blob_)), onnx.floats(biases)},
                      {{"hidden_size", units_}});
  return onnx("Squeeze", {h, onnx.list({1})});
}

}  // namespace caffe
