// One node of the model, as the function that translates it sees it.
#pragma once

#include <set>

#include "importer/draft.hpp"
#include "importer/onnx_file.hpp"

namespace caffe::importer {

/// A tensor of the model: a constant, or else a blob of the net.
struct Operand {
  Operand(Constant known) : constant(std::move(known)), is_integer(constant->is_integer()) {}
  Operand(Blob computed, bool whole = false) : blob(computed), is_integer(whole) {}

  const Shape& shape() const { return constant ? constant->shape() : blob.shape(); }
  int rank() const { return shape().rank(); }
  /// The value of a constant that has only one.
  std::optional<double> scalar() const {
    return constant && constant->count() == 1 ? std::optional((*constant)[0]) : std::nullopt;
  }

  std::string_view describe_stand() const;

  std::optional<Constant> constant;
  Blob blob;
  bool is_integer;  ///< blobs hold floats all the same
  /// The blob stands for a tensor that the net cannot hold, which only some operators can read.
  enum class Stand {
    kForItself,
    kForPoolingIndices,  ///< it is a mask, and the tensor's indices run across all planes
    kForTruncation,      ///< the tensor is its integer part
    kForSteps,           ///< it is fake-quantized, and the tensor holds the integers
    kForSequence,        ///< there is no blob, but a list of `items`
  } stands = Stand::kForItself;
  std::vector<Operand> items;
};
using Operands = std::vector<Operand>;
using Tensors = std::map<std::string, Operand>;

/// The node is valid, but no layers compute it. Any other Error says that the model is at fault.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Unsupported(concat(parts...));
}

class Operation {
 public:
  /// `other` holds the model's tensors for inputs of another size, if it takes any.
  Operation(const OnnxNode& node, const OnnxModel& model, const Tensors& tensors,
            const Tensors* other, Draft& draft);

  const OnnxNode& node() const { return node_; }
  const SourceLocation& location() const { return location_; }
  Index operator_set() const { return model_.operator_set; }
  const Draft& draft() const { return draft_; }

  // ---- Inputs and outputs

  bool has(std::size_t i) const { return i < node_.inputs.size() && !node_.inputs[i].empty(); }
  const Operand& input(std::size_t i, Operand::Stand allowed = {}) const;
  Operands inputs() const;
  /// Whatever it stands for. Null if it is missing.
  const Operand* find_input(std::size_t i) const;
  /// Refuses the node if the input, which it calls `what`, is only known when the net runs.
  const Constant& constant(std::size_t i, std::string_view what) const;
  /// A constant becomes a Parameter layer.
  Blob blob(const Operand& operand);
  bool gives(std::size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].empty(); }

  /// These are null unless the model takes inputs of another size. They tell the sizes that follow
  /// the input's from those that are fixed.
  const Operand* other_input(std::size_t i) const;
  const Operand* other_output() const;

  // ---- Attributes

  bool has_attribute(const std::string& name) const { return node_.attributes.contains(name); }
  Index integer(const std::string& name, std::optional<Index> otherwise = std::nullopt);
  bool flag(const std::string& name, bool otherwise = false) {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  double real(const std::string& name, double otherwise);
  std::string text(const std::string& name, const std::string& otherwise);
  const Constant* numbers(const std::string& name);
  const OnnxGraph& graph(const std::string& name);
  /// Later operator sets have turned many attributes into inputs. This takes either.
  std::optional<Constant> argument(const std::string& name, std::size_t input);
  /// A list of integers from such an argument.
  std::optional<Indices> list(const std::string& name, std::size_t input = SIZE_MAX);
  /// The same as axes of a tensor of `rank`, counted from 0, and all different.
  std::optional<Indices> axes(const std::string& name, std::size_t input, int rank);
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<const char*> names) {
    read_.insert(names.begin(), names.end());
  }
  /// An attribute that nothing has read may be from a later operator set, and change the meaning.
  void refuse_unread_attributes() const;

  // ---- Results

  /// Layers are named after the node's weights, or else after the node.
  Blob add(LayerPlan plan);
  void spend(Index values) { draft_.spend(values); }
  /// A constant whose value at each position is `at(position)`.
  template <class At>
  Constant generate(const Shape& shape, bool is_integer, const At& at) {
    spend(shape.count());
    const auto fill = [&](auto values, const auto& convert) {
      for (Index i = 0; i < std::ssize(values); ++i) values[i] = convert(at(i));
      return Constant(shape, std::move(values));
    };
    if (is_integer) return fill(Indices(shape.count()), to_index);
    return fill(std::vector<float>(shape.count()), [](double x) { return static_cast<float>(x); });
  }
  /// The elements of `x` that the strides select.
  Constant select(const Constant& x, const Strides& strides);

 private:
  template <class T>
  const T* attribute(const std::string& name);
  std::string layer_name(const LayerPlan& plan) const;

  const OnnxNode& node_;
  const OnnxModel& model_;
  const Tensors& tensors_;
  const Tensors* other_;
  Draft& draft_;
  SourceLocation location_;
  std::set<std::string> read_;
};

}  // namespace caffe::importer
