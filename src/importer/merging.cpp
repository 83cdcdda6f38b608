#include "importer/merging.hpp"

namespace caffe::importer {
namespace {

// Each rule gives the plan that does the work of `x`'s layer and then of `y`'s, if there is one.
using Merged = std::optional<LayerPlan>;

Merged add_bias(Blob x, Blob y) {
  if (!y.is("Bias") || x.layer->blobs.size() != 1 || x.layer->is_frozen != y.layer->is_frozen)
    return std::nullopt;
  const Index axis = y.settings("bias_param").integer("axis");
  const Constant& bias = y.layer->blobs[0];
  const bool is_vector = bias.shape().rank() == 1;
  const bool fits = x.is("Scale") ? x.settings("scale_param").integer("axis") == axis &&
                                        x.layer->blobs[0].shape() == bias.shape()
                    : x.is("InnerProduct")
                        ? is_vector && axis == x.shape().rank() - 1
                        : is_vector && axis == 1 && (x.is("Convolution") || x.is("Deconvolution"));
  if (!fits) return std::nullopt;
  LayerPlan plan = *x.layer;
  plan.block.erase("bias_term");
  if (x.is("Scale")) plan.block("bias_term", true);
  plan.blobs.push_back(bias);
  return plan;
}

Merged add_scale_and_bias(Blob x, Blob y) {
  if (!x.is("GroupNorm") || !x.layer->blobs.empty() || !y.is("Scale") ||
      y.layer->blobs.size() != 2 || y.layer->blobs[0].shape().rank() != 1 ||
      y.settings("scale_param").integer("axis") != 1)
    return std::nullopt;
  LayerPlan plan = *x.layer;
  plan.block.erase("scale_bias");
  plan.blobs = y.layer->blobs;
  return plan;
}

Merged compose_powers(Blob x, Blob y) {
  if (!x.is("Power") || !y.is("Power")) return std::nullopt;
  const Settings inner = x.settings("power_param");
  const Settings outer = y.settings("power_param");
  if (inner.number("power") != 1) return std::nullopt;
  const float scale = outer.number("scale");
  LayerPlan plan = *x.layer;
  plan.block = Block("power_param")("power", outer.number("power"), 1)(
      "scale", scale * inner.number("scale"), 1)(
      "shift", scale * inner.number("shift") + outer.number("shift"), 0);
  return plan;
}

Merged quantize_top(Blob x, Blob y) {
  if (!y.is("Split") || y.layer->top_quantization.empty()) return std::nullopt;
  LayerPlan plan = *x.layer;
  plan.top_quantization = y.layer->top_quantization;
  return plan;
}

// The fixed 1x1 convolution that reorders and scales the input's channels. It keeps zeros zero, so
// this is exact for a padded convolution too.
Merged absorb_channel_map(Blob x, Blob y) {
  if (!x.is("Convolution") || !x.layer->is_frozen || !y.is("Convolution")) return std::nullopt;
  const Constant& map = x.layer->blobs[0];
  const Constant& filter = y.layer->blobs[0];
  const Index channels = x.shape()[1];
  if (x.layer->blobs.size() > 1 || map.shape() != Shape{channels, channels, 1, 1} ||
      x.bottom().shape() != x.shape() || filter.shape()[1] != channels ||
      !filter.quantization.empty())
    return std::nullopt;
  const Index taps = filter.shape().count(2, 4);
  std::vector<float> values(filter.count());
  for (Index i = 0; i < filter.count(); ++i) {
    const Index input = i / taps % channels;
    for (Index c = 0; c < channels; ++c)
      values[i] += static_cast<float>(filter[i + (c - input) * taps] * map[c * channels + input]);
  }
  LayerPlan plan = *y.layer;
  plan.bottoms = x.layer->bottoms;
  plan.blobs[0] = Constant(filter.shape(), std::move(values));
  plan.shared_name.clear();
  return plan;
}

bool merge(Draft& draft, Blob x, Blob y) {
  if (x.is("Input") || x.layer->tops != 1 || !x.layer->top_quantization.empty()) return false;
  for (const auto rule :
       {add_bias, add_scale_and_bias, compose_powers, quantize_top, absorb_channel_map}) {
    if (Merged plan = rule(x, y)) {
      const bool keeps_later_name = rule == absorb_channel_map || rule == add_scale_and_bias;
      draft.replace(y, std::move(*plan), (keeps_later_name ? y : x).layer->name);
      return true;
    }
  }
  return false;
}

}  // namespace

void merge_layers(Draft& draft, const std::vector<Blob>& outputs) {
  std::map<Blob, int> readers = draft.count_readers(outputs);
  for (const Blob& output : outputs) ++readers[output];
  for (const DraftLayer* layer : draft.needed_layers(outputs)) {
    if (layer->type == "Pooling" && layer->tops == 2 && readers[{layer, 1}] == 0) {
      LayerPlan without_mask = *layer;
      without_mask.tops = 1;
      draft.replace({layer}, std::move(without_mask), layer->name);
    }
    while (layer->bottoms.size() == 1 && readers[layer->bottoms[0]] == 1 &&
           merge(draft, layer->bottoms[0], {layer})) {
    }
  }
}

}  // namespace caffe::importer
