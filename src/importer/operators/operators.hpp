// The translations of ONNX's operators, and the steps that they share. A step computes a constant
// if its operands are constants, and otherwise adds layers.
#pragma once

#include "importer/operation.hpp"

namespace caffe::importer {

/// Gives the node's outputs.
using Translate = std::function<Operands(Operation&)>;
using Operators = std::map<std::string, Translate>;

/// Null for an operator that has no translation.
const Translate* find_operator(const std::string& type);

// Each file of this folder has one.
Operators activation_operators();
Operators arithmetic_operators();
Operators constant_operators();
Operators convolution_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators normalization_operators();
Operators padding_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators reduction_operators();
Operators reshaping_operators();
Operators resizing_operators();
Operators slicing_operators();
Operators unpooling_operators();

/// A Pooling layer's mask, or a view of it, standing for ONNX's indices.
Operand as_indices(Blob x);
/// The result of a node that only carries a MaxPool's indices on; nothing for any other node.
std::optional<Operand> follow_pooling_indices(Operation& op);
/// The result of a ScatterND, if its indices are a MaxPool's.
std::optional<Operand> as_unpooling(Operation& op);

// ---- Values

enum class Binary { kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum };

/// With NumPy's broadcasting.
Operand combine(Operation& op, const Operand& a, Binary how, const Operand& b);
/// (scale x + shift)^exponent.
Operand power(Operation& op, const Operand& x, double exponent, double scale = 1, double shift = 0);
inline Operand affine(Operation& op, const Operand& x, double scale, double shift) {
  return power(op, x, 1, scale, shift);
}
Operand clip(Operation& op, const Operand& x, double low, double high);
/// One of ONNX's functions of a value that has no attributes, such as "Exp".
Operand function_of(Operation& op, const std::string& name, const Operand& x);
/// 1 where x is above the threshold, and else 0.
Operand exceeds(Operation& op, const Operand& x, double threshold);
/// If the layers up to `y` spell out an activation that has a layer of its own, it gives that.
Blob as_one_activation(Operation& op, Blob y);

enum class Reduction { kSum, kMean, kMaximum, kMinimum, kProduct };

/// The axes remain, with size 1.
Operand reduce(Operation& op, const Operand& x, Reduction how, Indices axes);

/// Completes a linear layer. It also gets a filler, so that the prototxt can be trained afresh.
void set_weights(LayerPlan& layer, const Constant& weights, const std::optional<Constant>& bias);

// ---- Shapes

/// `other_shape` is the result's shape when the inputs have their other size, if that is known.
/// `free_axis` is one whose size the model does not give.
Operand reshape(Operation& op, const Operand& x, const Shape& shape,
                const std::optional<Shape>& other_shape = std::nullopt, int free_axis = -1);
inline bool is_view(Blob x) { return x.is("Reshape") || x.is("Flatten"); }
/// Replaces `count` axes from `first` on by `sizes`, of which one may be -1.
Operand replace_axes(Operation& op, const Operand& x, int first, int count, const Indices& sizes);
/// Removes axes of size 1.
Operand squeeze(Operation& op, Operand x, Indices axes);
Operand permute(Operation& op, const Operand& x, const Indices& order);
Operand expand(Operation& op, const Operand& x, const Shape& shape);
Operand concatenate(Operation& op, const Operands& parts, int axis);

/// A range along an axis, as ONNX's Slice takes it.
struct Range {
  static constexpr Index kOpen = INT64_MAX;
  Index axis, begin, end = kOpen, step = 1;
  bool matters_elsewhere = false;  ///< it takes the whole axis only at this size
};
Operand slice(Operation& op, const Operand& x, std::vector<Range> ranges);

/// `begin` and `end` have an entry for each axis from `first` on. Negative ones crop.
Operand pad(Operation& op, const Operand& x, int first, Indices begin, Indices end,
            const std::string& mode = "CONSTANT", double value = 0);

/// For separable work on tensors that are not images. It gives `work` each spatial axis in turn,
/// with its number, as the height of an image.
Operand along_each_axis(Operation& op, Operand x, const std::function<Blob(Blob, int)>& work);

/// The latest blob that has the same height and width as an image of `shape`, at both sizes.
std::optional<Blob> find_size_reference(const Operation& op, const Shape& shape,
                                        const std::optional<Shape>& other_shape);

// ---- Channels last
//
// ConvNeXt's blocks and TensorFlow's models transpose images to N x H x W x C and back. The steps
// work on the image from before such a transposition and transpose their result, so that pairs of
// transpositions meet and cancel.

inline const Indices kToChannelsLast{0, 2, 3, 1};
inline const Indices kToChannelsFirst{0, 3, 1, 2};

/// The order of the transposition that makes `x`; empty if something else does.
inline Indices permutation_of(const Operand& x) {
  return x.blob.is("Permute") ? x.blob.settings("permute_param").integers("order") : Indices();
}
inline bool is_channels_last(const Operand& x) { return permutation_of(x) == kToChannelsLast; }
inline Operand channels_first(Operation& op, const Operand& x) {
  return permute(op, reshape(op, x, with_rank(x.shape(), 4)), kToChannelsFirst);
}
inline Operand channels_last(Operation& op, const Operand& x) {
  return permute(op, x, kToChannelsLast);
}

}  // namespace caffe::importer
