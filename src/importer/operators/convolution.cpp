// Convolutions, their transposes, and the rearrangements that are such.
#include "importer/operators/operators.hpp"
#include "importer/operators/window.hpp"

namespace caffe::importer {
namespace {

struct Filter {
  explicit Filter(Operation& op)
      : weights(op.constant(1, "weight tensor")),
        groups(op.integer("group", 1)),
        window(op, op.input(0).shape(), kernel_of(op, weights.shape())) {
    if (groups < 1 || weights.shape()[0] % groups != 0)
      fail("weights of shape ", weights.shape(), " cannot be in ", groups, " groups");
    if (op.has(2)) bias = op.constant(2, "bias");
    // PyTorch's newer exporter expands a zero where there is no bias.
    if (bias && bias->count() > 1 && bias->is_uniform() && bias->is_all(0)) bias.reset();
  }

  static Indices kernel_of(Operation& op, const Shape& weights) {
    if (weights.rank() < 3 || weights.rank() != op.input(0).rank() || weights.count() == 0)
      fail("weights of shape ", weights, " do not fit an input of shape ", op.input(0).shape());
    const Indices kernel = weights.slice(2, weights.rank()).sizes();
    if (op.list("kernel_shape").value_or(kernel) != kernel)
      fail("its kernel_shape is not that of its weights, which are ", weights);
    return kernel;
  }

  // The layer pads both ends of an axis alike, so the window keeps what is left over.
  LayerPlan plan(const Operation& op, const char* type, Index outputs) {
    Indices even;
    for (int i = 0; i < window.axes(); ++i) {
      even.push_back(max<Index>(0, min(window.begin[i], window.end[i])));
      window.begin[i] -= even[i];
      window.end[i] -= even[i];
    }
    Block block("convolution_param");
    block("num_output", outputs);
    set_sizes(block, "kernel_size", "kernel", window.kernel, 0);
    set_sizes(block, "stride", "stride", window.stride, 1);
    set_sizes(block, "pad", "pad", even, 0);
    set_sizes(block, "dilation", "", window.dilation, 1);
    block("group", groups, 1);
    LayerPlan layer{.type = type, .block = block, .shared_name = op.node().inputs[1]};
    set_weights(layer, weights, bias);
    return layer;
  }

  Constant weights;
  std::optional<Constant> bias;
  Index groups;
  SlidingWindow window;
};

Operands translate_convolution(Operation& op) {
  Filter filter(op);
  Blob x = op.blob(op.input(0));
  take_over_padding(x, filter.window.begin, filter.window.end);
  LayerPlan plan = filter.plan(op, "Convolution", filter.weights.shape()[0]);
  plan.bottoms = {pad(op, x, 2, filter.window.begin, filter.window.end).blob};
  return {op.add(std::move(plan))};
}

// Its padding is cut from the result. Output padding gives some back, and may go beyond it.
Operands translate_transposed_convolution(Operation& op) {
  Filter filter(op);
  SlidingWindow& window = filter.window;
  const Shape& x = op.input(0).shape();
  const Indices extra = read_sizes(op, "output_padding", window.axes(), 0);
  const std::optional<Indices> wanted = op.list("output_shape");
  if (wanted && std::ssize(*wanted) < window.axes()) fail("its output_shape is too short");
  bool grows = false;
  for (int i = 0; i < window.axes(); ++i) {
    const Index full = (x[2 + i] - 1) * window.stride[i] + window.extent(i) + extra[i];
    if (wanted) {
      window.spread_padding(i, full - wanted->end()[i - window.axes()]);
    } else if (window.auto_pad.starts_with("SAME")) {
      window.spread_padding(i, full - x[2 + i] * window.stride[i]);
    }
    if (window.begin[i] < 0) window.end[i] += std::exchange(window.begin[i], 0);
    window.end[i] -= extra[i];
    grows |= window.end[i] < 0;
  }
  const std::optional<Constant> late_bias = grows ? std::exchange(filter.bias, {}) : std::nullopt;
  LayerPlan plan = filter.plan(op, "Deconvolution", filter.weights.shape()[1] * filter.groups);
  plan.bottoms = {op.blob(op.input(0))};
  for (Indices* widths : {&window.begin, &window.end}) {
    for (Index& width : *widths) width = -width;
  }
  const Operand y = pad(op, op.add(std::move(plan)), 2, window.begin, window.end);
  if (!late_bias) return {y};
  Indices channels(1 + window.axes(), 1);
  channels[0] = late_bias->count();
  return {combine(op, y, Binary::kAdd, late_bias->reshaped(Shape(channels)))};
}

// A filter that sends each pixel of a block to a channel of its own, or back. Unlike a permutation,
// every Caffe has that, and it leaves the images channels-last.
Operands translate_blocks(Operation& op) {
  const bool to_space = op.node().type == "DepthToSpace";
  const std::string mode = op.text("mode", "DCR");
  const Index side = read_sizes(op, "blocksize", 1, 1)[0];
  const Index area = side * side;
  const Shape& shape = op.input(0).shape();
  if (mode != "DCR" && mode != "CRD") fail("its mode is ", quote(mode), "; it must be DCR or CRD");
  if (shape.rank() != 4 || (to_space ? shape[1] % area : shape[2] % side + shape[3] % side) != 0)
    fail("an input of shape ", shape, " does not consist of blocks of ", side, 'x', side);
  const Index channels = to_space ? shape[1] / area : shape[1];
  const auto shuffled = [&](Blob x, Index groups) {
    if (mode == "CRD" || channels == 1) return x;
    return op.add({"ShuffleChannel", {x}, Block("shuffle_channel_param")("group", groups)});
  };
  const Blob x = op.blob(op.input(0));
  const Blob y = op.add(
      {.type = to_space ? "Deconvolution" : "Convolution",
       .bottoms = {to_space ? shuffled(x, area) : x},
       .block = Block("convolution_param")("num_output", to_space ? channels : channels * area)(
           "kernel_size", side)("stride", side)("group", channels, 1)("bias_term", false),
       .blobs = {op.generate(Shape{Shape{channels, area}.count(), 1, side, side}, false,
                             [&](Index i) { return i / area % area == i % area ? 1 : 0; })},
       .is_frozen = true});
  return {to_space ? y : shuffled(y, channels)};
}

}  // namespace

void set_weights(LayerPlan& layer, const Constant& weights, const std::optional<Constant>& bias) {
  layer.block("bias_term", bias.has_value(), true)(Block("weight_filler")("type", "\"msra\""));
  layer.blobs = {weights};
  if (bias) layer.blobs.push_back(*bias);
}

Operators convolution_operators() {
  return {{"Conv", translate_convolution},
          {"ConvTranspose", translate_transposed_convolution},
          {"DepthToSpace", translate_blocks},
          {"SpaceToDepth", translate_blocks}};
}

}  // namespace caffe::importer
