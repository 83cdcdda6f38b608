// The interface of every layer. What only some layers can do is in interfaces.hpp, and what is
// known of a type before any layer is built is in layer_type.hpp.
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
#include "layers/filler.hpp"
#include "ops/elementwise.hpp"

namespace caffe {

class PackedWeights;

using Shapes = std::span<const Shape>;
using Tensors = std::span<const Tensor>;

/// What a layer is built from.
struct LayerSetup {
  const LayerSpec& spec;
  Device& device;
  Random random;  ///< this layer's own sequence
  int threads;
  std::size_t cache_bytes = 0;  ///< for the decoded images of a data layer
  SpanSink* spans = nullptr;
  /// If set, a data layer reads all its data, and goes on past bad samples.
  Problems* problems = nullptr;
  Shard shard;            ///< this rank's part of each batch
  Index pass_stride = 1;  ///< above 1 where the ranks take test batches round-robin
  bool sync_batch_norm = false;
  bool top_is_labels = false;  ///< a loss or metric reads top 0 as its class labels
  /// A layer reads its `padded_top` that would take unused rows for real ones.
  bool needs_exact_rows = false;

  /// Returns and logs this rank's part of a data layer's `batch_size`.
  Index shard_size(Index batch_size) const;
  Settings block(std::string_view field) const { return spec.settings.block(field); }
};

/// Along one axis, for a pass over a tile of a larger image: how long a blob would be for the whole
/// image, and where the tile's part of it starts.
struct TileSpan {
  Index whole = 0, start = 0;
};
/// For bottom 0 and top 0 of a layer, along the rows and the columns.
struct TilePlace {
  std::array<TileSpan, 2> bottom, top;
};

/// The tensors of one forward or backward pass. A gradient that is not needed has no address. In
/// the backward pass, only the bottoms and tops that `backward_reads` asked for have one.
/// Bottom gradients are overwritten, and parameter gradients are added to.
struct Call {
  Device& device;
  Tensors bottoms, tops, params, saved;
  Tensors top_gradients, bottom_gradients, param_gradients;
  Index pass;  ///< the number of the forward pass, which selects the batch and the random numbers
  Index batch_size = 1;  ///< the first axis of the net's first blob
  FaultSite fault;
  Collective* ranks = nullptr;  ///< the ranks that run this pass together, if there are several
  bool is_replay = false;       ///< the layer has seen this batch, and must not count it again
  bool has_backward = true;     ///< if not, nothing will read what the forward pass saves
  /// For each parameter, where kernels may keep packed forms of it; null if it changes too often.
  std::span<PackedWeights* const> packed_params;
  /// A number that changes whenever a parameter may have; nothing if that could be at any time.
  std::optional<std::uint64_t> params_version = std::nullopt;
  /// If it has an address, top 0 is needed only as the channels of this image from `first_channel`
  /// on.
  Tensor whole = {};
  Index first_channel = 0;
  /// For each bottom, if the layer `finishes_gradients`.
  std::span<const ops::GradientTail> gradient_tails;
  const TilePlace* tile = nullptr;  ///< if the forward pass is over a tile

  /// Packed weights take several times the memory, which tiles spend better on being larger.
  PackedWeights* packed(std::size_t i) const {
    return i < packed_params.size() && tile == nullptr ? packed_params[i] : nullptr;
  }
  ops::GradientTail gradient_tail(std::size_t i) const {
    return i < gradient_tails.size() ? gradient_tails[i] : ops::GradientTail();
  }
};

/// How many bottoms or tops a layer may have.
struct Arity {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  std::size_t min = 1, max = 1;
};

/// What the planner must know about one layer. It may depend on the layer's settings.
struct Traits {
  Arity bottoms, tops;
  /// Top 0 may be stored over bottom 0, and bottom 0's gradient over top 0's.
  bool in_place = false;
  /// Its last saved tensor may be stored over bottom 0, and bottom 0's gradient over that.
  bool saves_in_place = false;
  bool differentiable = true;
  /// The element type of its data bottoms, its tops and their gradients. The plan
  /// inserts any casts.
  Element element = Element::kFloat32;
  /// It runs even if a data bottom is empty. Any other layer is then idle: see IdleLayer.
  bool takes_empty_bottoms = false;
  /// Its forward pass has an all-reduce, so one rank cannot recompute it alone.
  bool needs_other_ranks = false;
  /// Adding a constant to a channel of bottom 0 leaves the tops as they are.
  bool cancels_channel_bias = false;
  /// Its backward pass applies the call's gradient tails as it stores its bottoms' gradients.
  bool finishes_gradients = false;
  /// The slope of a fused ReLU that ends its forward pass, and that the plan undoes: the backward
  /// pass gets the gradient from before that ReLU.
  std::optional<float> final_relu = std::nullopt;
};

/// What a layer takes from a bottom. Only data has a gradient. Data and positions, such as a
/// pooling's mask, follow the layer's layout.
enum class Role { kData, kLabels, kPositions, kStatistics, kShapeOnly };

/// A layer's 4-D data bottoms and tops all arrive in one layout, which the net picks.
enum class LayoutUse { kNchwOnly, kEither, kPrefersChannelsLast };

/// The forward tensors that a backward pass needs. The memory of the others is reused.
struct BackwardReads {
  bool bottoms = false;  ///< the data bottoms, except those with an identity gradient
  bool labels = false;   ///< the labels, the positions and the statistics
  bool tops = false;
  std::size_t top_gradients = Arity::kAny;  ///< how many, counted from the first
};

struct ParameterSpec {
  enum class Kind {
    kWeights,
    kChannelBias,  ///< added to each channel of top 0, after all other work, if the call has it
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

/// A layer checks its settings, infers shapes and calls operations. The net owns its activations
/// and parameters, and hands them over in each call, so one object serves every plan and input
/// size.
class Layer {
 public:
  explicit Layer(const Traits& traits) : traits_(traits) {}
  virtual ~Layer() = default;
  const Traits& traits() const { return traits_; }

  /// The layer as one of the optional interfaces; null if it does not implement that one.
  template <class Interface>
  Interface* as() {
    return dynamic_cast<Interface*>(this);
  }

  // ---- Shapes

  /// The shapes of the tops, optional ones included. Fails if the bottoms do not fit. They may be
  /// empty.
  virtual std::vector<Shape> infer(Shapes bottoms) const = 0;
  virtual std::vector<ParameterSpec> parameters(Shapes /*bottoms*/) const { return {}; }
  /// Working tensors. What the forward pass puts there lasts through the backward pass.
  virtual std::vector<TensorType> saved(Shapes /*bottoms*/) const { return {}; }

  // ---- Forward and backward

  /// A differentiable layer may be recomputed, and must then give the same result.
  virtual void forward(const Call& call) = 0;
  virtual void backward(const Call& /*call*/) {}

  // ---- What the planner may exploit

  virtual Role role(std::size_t /*bottom*/) const { return Role::kData; }
  virtual LayoutUse layout_use(Shapes /*bottoms*/) const { return LayoutUse::kNchwOnly; }
  /// How many of its bottoms, counted from the first, may be stored as bfloat16. Its top and the
  /// gradients of those are then stored so too.
  virtual std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const { return 0; }
  /// `learned` tells, for each parameter, whether its gradient is wanted.
  virtual BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const { return {}; }
  /// Whether the bottom's gradient is simply top 0's; `backward` is then not asked for it.
  virtual bool has_identity_gradient(std::size_t /*bottom*/) const { return false; }
  /// The cost of the forward pass, if it is a convolution or a matrix product.
  virtual double multiply_adds(Shapes /*bottoms*/) const { return 0; }

 protected:
  Traits traits_;
};

using LayerPointer = std::shared_ptr<Layer>;

/// Makes a layer of class L. Each layer's file instantiates this, for its row in the registry.
template <class L>
LayerPointer create(const LayerSetup& setup);

}  // namespace caffe
