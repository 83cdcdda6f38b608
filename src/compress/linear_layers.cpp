#include "compress/linear_layers.hpp"

namespace caffe {

std::optional<LinearKind> linear_kind(const Node& node) {
  const std::string& type = node.spec.type;
  if (type == "Convolution" || type == "ConvolutionDepthwise" || type == "DepthwiseConvolution")
    return LinearKind::kConvolution;
  if (type == "Deconvolution" || type == "CuDNNDeconvolution") return LinearKind::kDeconvolution;
  if (type == "InnerProduct") return LinearKind::kInnerProduct;
  return std::nullopt;
}

LinearShape::LinearShape(const Graph& graph, const Node& node)
    : kind(linear_kind(node).value()),
      settings(node.spec.settings.block(kind == LinearKind::kInnerProduct ? "inner_product_param"
                                                                          : "convolution_param")),
      axis(graph.values[node.bottoms[0]].shape.axis(settings.integer("axis"))),
      inputs(graph.values[node.bottoms[0]].shape[axis]),
      outputs(graph.values[node.tops[0]].shape[axis]),
      weights(node.param_shapes[0]),
      inputs_first(kind == LinearKind::kInnerProduct ? settings.flag("transpose")
                                                     : kind == LinearKind::kDeconvolution) {}

LinearShape::Ends LinearShape::ends(Index weight) const {
  const Index outer = weight / weights.count(1, weights.rank());
  const Index inner = weight / weights.count(2, weights.rank()) % weights[1];
  if (kind == LinearKind::kInnerProduct) {
    const Index per_channel = weights[inputs_first ? 0 : 1] / inputs;
    return inputs_first ? Ends{outer / per_channel, inner} : Ends{inner / per_channel, outer};
  }
  // The second axis counts within a group.
  const Index groups = (inputs_first ? outputs : inputs) / weights[1];
  const Index partner = outer / (weights[0] / groups) * weights[1] + inner;
  return inputs_first ? Ends{outer, partner} : Ends{partner, outer};
}

}  // namespace caffe
