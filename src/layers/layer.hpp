#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "caffe/options.hpp"
#include "core/device.hpp"
#include "core/error.hpp"
#include "core/fault.hpp"
#include "core/problems.hpp"
#include "format/net_description.hpp"
#include "format/stored.hpp"
#include "layers/filler.hpp"
#include "layers/onnx_builder.hpp"
#include "ops/channel.hpp"
#include "ops/labels.hpp"

namespace caffe {

struct LabelHistogram;
class Source;

using Shapes = std::span<const Shape>;
using Tensors = std::span<const Tensor>;

/// What a layer is built from.
struct LayerSetup {
  const LayerSpec& spec;
  Device& device;
  Random random;  ///< this layer's own
  int threads;
  std::size_t cache_bytes = 0;  ///< for the decoded images of a data layer
  SpanSink* spans = nullptr;
  /// If set, a data layer reads all its data, and goes on past bad samples.
  Problems* problems = nullptr;
  Shard shard;            ///< of each batch
  Index pass_stride = 1;  ///< from each pass that it will run to the next
  bool sync_batch_norm = false;

  /// This rank's part of a data layer's `batch_size`, which it logs.
  Index shard_size(Index batch_size) const;
  Settings block(std::string_view field) const { return spec.settings.block(field); }
};

/// The tensors of one forward or backward pass. A gradient that nobody wants has no address, and
/// nor, in the backward pass, has a bottom or top that `backward_reads` did not ask for.
/// Bottom gradients are overwritten, and parameter gradients are added to.
struct Call {
  Device& device;
  Tensors bottoms, tops, params, saved;
  Tensors top_gradients, bottom_gradients, param_gradients;
  Index pass;  ///< counts the forward passes of the net
  FaultSite fault;
  Collective* ranks = nullptr;  ///< that run this pass with it, if any
  bool is_replay = false;       ///< the layer has already counted this batch
};

struct Arity {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  std::size_t min = 1, max = 1;
};

/// How an output's values for each batch make its value for a whole test pass.
enum class Summary { kMean, kLatest, kConfusionMatrix };

/// What the net must know about a type of layer.
struct Traits {
  Arity bottoms, tops;
  /// Top 0 may be stored over bottom 0, and bottom 0's gradient over top 0's.
  bool in_place = false;
  bool differentiable = true;
  bool is_loss = false;   ///< top 0 has a loss weight of 1 unless the file says otherwise
  bool is_input = false;  ///< the caller fills the tops
  Summary summary = Summary::kMean;
  bool sized_by_data = false;    ///< see `measure`
  bool has_unused_rows = false;  ///< see `drop_unused_rows`
};

/// What a layer takes from a bottom. Only data has a gradient. Data and positions, such as a
/// pooling's mask, follow the layer's layout.
enum class Role { kData, kLabels, kPositions, kShapeOnly };

/// A layer's 4-D data bottoms and tops all arrive in one layout, which the net picks.
enum class LayoutUse { kNchwOnly, kEither, kPrefersChannelsLast };

struct BackwardReads {
  bool bottoms = false;  ///< the data bottoms, but for those that only pass a gradient on
  bool labels = false;   ///< and positions
  bool tops = false;
  std::size_t top_gradients = Arity::kAny;  ///< so many, from the first
};

struct ParameterSpec {
  enum class Kind {
    kWeights,
    kChannelBias,  ///< added to each channel of top 0, as the layer's last act
    kScale,        ///< multiplies each channel
    kOther,
    kStatistic,  ///< never learned or decayed
  };
  static constexpr int kByPosition = -1;

  Shape shape;
  Filler filler;
  Kind kind = Kind::kOther;
  int block = kByPosition;  ///< which `param { }` block applies
};

/// A layer simple enough for its producer to do on the way out.
struct Epilogue {
  enum class Kind { kChannelScale, kRelu, kSum };
  Kind kind;
  float slope = 0;
};

class Layer;
using LayerPointer = std::shared_ptr<Layer>;

/// A layer checks its settings, infers shapes and calls operations. It owns no activations or
/// parameters and remembers no shapes, so one object serves every device, plan and input size.
class Layer {
 public:
  explicit Layer(const Traits& traits) : traits_(traits) {}
  virtual ~Layer() = default;
  const Traits& traits() const { return traits_; }

  // ---- Shapes

  /// The shapes of the tops, optional ones included. Fails if the bottoms do not fit.
  virtual std::vector<Shape> infer(Shapes bottoms) const = 0;
  virtual std::vector<ParameterSpec> parameters(Shapes /*bottoms*/) const { return {}; }
  /// Working tensors. What the forward pass puts there lasts through the backward pass.
  virtual std::vector<TensorType> saved(Shapes /*bottoms*/) const { return {}; }

  /// Of the forward pass, if it is a convolution or matrix product.
  virtual double multiply_adds(Shapes /*bottoms*/) const { return 0; }

  // ---- Work

  /// If the layer is differentiable, this may run twice in a pass, and must give the same again.
  virtual void forward(const Call& call) = 0;
  virtual void backward(const Call& /*call*/) {}
  /// Changes to lasting state, made once after a forward pass from `saved` alone.
  virtual bool has_state() const { return false; }
  virtual void update_state(const Call& /*call*/) {}
  /// Forgets what it has gathered, at the start of a test pass.
  virtual void reset() {}
  /// With Summary::kLatest: what it has counted so far, and the tops' values for any such counts.
  virtual std::vector<double> counts(Device& /*device*/) const { return {}; }
  virtual std::vector<std::vector<double>> tops_for(const std::vector<double>& /*counts*/) const {
    return {};
  }
  /// What it hands from pass to pass, as a snapshot taken before `pass` must keep it.
  virtual std::optional<Array> carried_into(Device& /*device*/, Index /*pass*/) const {
    return std::nullopt;
  }
  virtual void carry_in(Device& /*device*/, const Array& /*state*/) {}

  // ---- What the planner may exploit

  virtual Role role(std::size_t /*bottom*/) const { return Role::kData; }
  virtual LayoutUse layout_use(Shapes /*bottoms*/) const { return LayoutUse::kNchwOnly; }
  /// `learned` tells, for each parameter, whether its gradient is wanted.
  virtual BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const { return {}; }
  /// Whether the bottom's gradient is simply top 0's; `backward` is then not asked for it.
  virtual bool has_identity_gradient(std::size_t /*bottom*/) const { return false; }
  /// Whether its forward pass sums something over the ranks, so that one cannot repeat it alone.
  virtual bool needs_other_ranks() const { return false; }
  /// Whether adding a constant to a channel of bottom 0 leaves the tops as they are.
  virtual bool cancels_channel_bias() const { return false; }
  virtual std::optional<Epilogue> as_epilogue(Shapes /*bottoms*/) const { return std::nullopt; }
  /// A layer that does both jobs, or null. It takes the epilogue's parameters and other bottoms
  /// after its own.
  virtual LayerPointer absorb(const Epilogue& /*next*/) const { return nullptr; }

  /// Whether the forward pass is one ChannelAffine over 4-D data, which `channel_affine` then
  /// prepares and returns instead of running it.
  virtual bool is_channel_affine() const { return false; }
  virtual ops::ChannelAffine channel_affine(const Call& /*call*/) const { return {}; }
  /// Whether `forward_then` can apply such an operation to its one top, in place, as it writes it.
  virtual bool can_finish_with_affine(Shapes /*bottoms*/) const { return false; }
  virtual void forward_then(const Call& /*call*/, const ops::ChannelAffine& /*affine*/) {}

  // ---- Files

  /// Turns blobs as some dialect stored them into this layer's parameters, and back.
  virtual void from_stored(LayerWeights& /*weights*/) const {}
  virtual void to_stored(LayerWeights& /*weights*/) const {}

  /// Its tops in terms of its bottoms, in the TEST phase. Fails if ONNX has no way to say that.
  virtual Names to_onnx(OnnxBuilder& /*onnx*/) const { fail("ONNX has no operators for it"); }

  // ---- Shapes that depend on values

  /// Looks at its bottoms' values, after which `infer` gives the shapes for them.
  virtual void measure(const Call& /*call*/) {}
  /// Cuts a copy of a top down to the rows in use. No other layer may read such a top.
  virtual void drop_unused_rows(Array& /*top*/) const {}

  // ---- Data layers

  /// Takes the samples for the passes to come, if it is a layer that is given its data.
  virtual bool feed(const Array& /*data*/, const Array& /*labels*/) { return false; }
  /// Waits for the data of a pass. `infer` then gives its shapes.
  virtual void fetch(Index /*pass*/) {}
  /// Names an item of a pass's batch, for messages; empty if it has no name.
  virtual std::string describe_item(Index /*pass*/, Index /*item*/) const { return {}; }

  /// Where its samples come from, if it loads images.
  virtual const Source* source() const { return nullptr; }
  /// Of top 1, if it was built to read all its data.
  virtual const LabelHistogram* label_histogram() const { return nullptr; }
  /// The classes that bottom 1 may hold, if it is class labels.
  virtual std::optional<ops::Labels> label_rule(Shapes /*bottoms*/) const { return std::nullopt; }

 private:
  Traits traits_;
};

/// The message for a label that is no class.
inline std::string label_out_of_range(float label, Index classes, const std::string& where) {
  return concat("label ", label, " is outside the valid range 0 to ", classes - 1, ", in ", where,
                label == 255 ? "; if 255 marks void or padded pixels, set ignore_label: 255" : "");
}

/// Makes a layer of class L. Each layer's file instantiates this, for the registry's table.
template <class L>
LayerPointer create(const LayerSetup& setup);

}  // namespace caffe
