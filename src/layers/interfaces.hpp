// What only some layers can do. A layer inherits the interfaces that apply to it, and other modules
// ask for one with `layer->as<Interface>()`. Fusion has a header of its own, fusion.hpp.
#pragma once

#include "caffe/view.hpp"
#include "core/bounding_box.hpp"
#include "format/stored.hpp"
#include "layers/layer.hpp"
#include "layers/onnx_builder.hpp"
#include "ops/labels.hpp"

namespace caffe {

class DialectExport;
struct Batch;
struct LabelHistogram;
class Source;

// ---- Data and scores

/// A layer that brings a new batch into the net for each forward pass.
class DataSource {
 public:
  virtual ~DataSource() = default;
  /// Waits for the batch of a pass. `infer` then gives its shapes.
  virtual void fetch(Index pass) = 0;
  /// Names an item of a pass's batch, for messages; empty if it has no name.
  virtual std::string describe_item(Index /*pass*/, Index /*item*/) const { return {}; }
  /// How many samples it has; nothing if it does not know.
  virtual std::optional<Index> sample_count() const { return std::nullopt; }
  /// From now on, gives its samples in order, and ends a batch with the last of them. A layer
  /// that knows its `sample_count` must do this.
  virtual void read_in_epochs() {}
  /// What it fetched last, if it loads images.
  virtual const Batch* last_batch() const { return nullptr; }
  /// Where its samples come from, if it loads images.
  virtual const Source* source() const { return nullptr; }
  /// The labels in top 1, if the layer was built to read all its data.
  virtual const LabelHistogram* label_histogram() const { return nullptr; }
};

/// A data source for detectors. Their losses and metrics skip an object of an unknown class.
class GivesObjects {
 public:
  virtual ~GivesObjects() = default;
  /// From now on, warns if a batch has a label that is not one of the reader's classes.
  virtual void watch_labels(Index classes, const SourceLocation& reader) = 0;
};

/// A data source that the program gives its samples to.
class Feedable {
 public:
  virtual ~Feedable() = default;
  /// It reads them in each later pass, so they must last.
  virtual void feed(const View<const float>& data, const View<const float>& labels) = 0;
  /// Forgets the samples, unless they make whole batches of that size.
  virtual void set_batch_size(Index size) = 0;
};

/// A layer without bottoms that, in Caffe, may leave its tops as they are. Scripts use it as an
/// input.
class HoldsTops {
 public:
  virtual ~HoldsTops() = default;
  /// Nothing, if the layer makes that top anew in each pass.
  virtual std::optional<Array> top(std::size_t index) const = 0;
  virtual void set_top(std::size_t index, const View<const float>& values) = 0;
};

/// A loss or metric whose bottom 1 may be class labels, which can be validated before training.
class ReadsClassLabels {
 public:
  virtual ~ReadsClassLabels() = default;
  /// The labels that it accepts; nothing if, as it is wired, bottom 1 is something else.
  virtual std::optional<ops::Labels> valid_labels(Shapes bottoms) const = 0;
};

/// How the values that an output has for each batch make its value for a whole test.
enum class Summary {
  kMean,
  kCumulative,  ///< each batch's value covers all the batches so far
  kConfusionMatrix,
};

/// A metric that accumulates over the batches of a test.
class Metric {
 public:
  /// The counts that the metric has gathered on one rank.
  using Tally = std::vector<double>;

  virtual ~Metric() = default;
  virtual Summary summary() const = 0;
  /// Forgets earlier batches, at the start of a test.
  virtual void reset() = 0;
  /// A cumulative value, such as a rate, cannot be averaged over ranks. So the ranks exchange their
  /// tallies, and the metric works out the values of all its tops from them.
  virtual Tally tally(Device& device) const = 0;
  virtual std::vector<std::vector<double>> tops_for(const std::vector<Tally>& ranks) const = 0;
};

/// A metric whose values are fractions, such as hits among labels. Batches differ in how many
/// labels they have, so a test weighs each batch's value by its denominator.
class GivesFractions {
 public:
  virtual ~GivesFractions() = default;
  /// For each element of a top, in the last forward pass.
  virtual std::vector<double> denominators(Device& device, std::size_t top) const = 0;
};

/// A metric whose top is VerdictRows, from which a test works out the mAP.
class JudgesDetections {
 public:
  struct Boxes {
    std::vector<DetectionRow> detections;
    std::vector<ObjectRow> objects;
  };

  virtual ~JudgesDetections() = default;
  /// The rows that the last forward pass read, with the boxes clipped as they would be saved.
  virtual Boxes last_boxes(Device& device) const = 0;
  virtual bool counts_difficult() const = 0;
};

/// A layer that may know the images from a file, which must list them in the data set's order.
class ListsImages {
 public:
  virtual ~ListsImages() = default;
  /// 0 if it uses no such file.
  virtual Index listed_images() const = 0;
};

/// A layer that can write what it computes for a data set to files. It does so only on request,
/// since tools such as `predict` and `quantize` run a net on other images.
class SavesResults {
 public:
  virtual ~SavesResults() = default;
  virtual void start_saving() = 0;
  /// Fails now if writing would fail later.
  virtual void prepare_files() const = 0;
  /// Called by all the ranks that have shared a test's batches.
  virtual void end_test(Collective* ranks) = 0;
};

// ---- State

/// A layer that may keep running statistics among its parameters.
class KeepsStatistics {
 public:
  virtual ~KeepsStatistics() = default;
  virtual bool updates_statistics() const = 0;
  /// Runs once after a forward pass, even a recomputed one, and reads only `saved`.
  virtual void update_statistics(const Call& call) = 0;
};

inline bool updates_statistics(Layer& layer) {
  const auto* statistics = layer.as<KeepsStatistics>();
  return statistics != nullptr && statistics->updates_statistics();
}

/// A layer that carries state from each forward pass to the next. Snapshots must hold that state.
class Stateful {
 public:
  virtual ~Stateful() = default;
  /// The state that `pass` starts from; nothing if there is none yet.
  virtual std::optional<Array> state_before(Device& device, Index pass) const = 0;
  virtual void restore_state(Device& device, const Array& state) = 0;
};

// ---- Shapes that depend on values

/// A layer whose tops' shapes depend on the values in its bottoms.
class DynamicShape {
 public:
  virtual ~DynamicShape() = default;
  /// Reads the bottoms' values, after which `infer` gives the shapes for them.
  virtual void measure(const Call& call) = 0;
  /// For a user's own layer: its settings may have changed, so `infer` must ask it again.
  virtual void forget_shapes() {}
  /// For a user's own layer, which may write to a bottom: the values that `measure` left there.
  virtual View<const float> bottom_as_left(std::size_t /*bottom*/) const { return {}; }
};

/// A layer with a top whose number of rows changes with each batch. It is planned for more rows
/// than are in use, so that the plan lasts. The type's `padded_top` says which top that is.
class PaddedOutput {
 public:
  virtual ~PaddedOutput() = default;
  /// Cuts a copy of the top down to the rows in use.
  virtual void drop_unused_rows(Array& top) const = 0;
};

// ---- Compression

/// Which channels each weight of a linear layer connects.
struct LinearShape {
  struct Ends {
    Index input, output;
  };
  Ends ends(Index weight) const;

  int axis;  ///< the channel axis, in both the bottom and the top
  Index inputs, outputs;
  Shape weights;
  bool inputs_first;       ///< the first axis of the weights runs over the inputs
  bool is_flattened;       ///< the inputs' axis covers each position of each channel
  bool reads_padding;      ///< some weights meet zeros that are not part of the bottom
  std::string bias_field;  ///< the prototxt that gives the layer a bias
};

/// A layer whose top is its weights (parameter 0) times its bottom, plus a bias (parameter 1).
/// These layers have their weights quantized, and others are folded into them.
class Linear {
 public:
  virtual ~Linear() = default;
  virtual LinearShape linear_shape(Shapes bottoms) const = 0;
};

/// y = scale x + shift along an axis; or for all elements alike, if there is no axis.
struct ChannelMap {
  std::optional<int> axis;
  std::vector<double> scales, shifts;

  double scale(Index channel) const { return scales[axis ? channel : 0]; }
  double shift(Index channel) const { return shifts[axis ? channel : 0]; }
};

/// A layer that can be folded into the weights of a neighbouring linear layer, as BatchNorm can.
class Foldable {
 public:
  virtual ~Foldable() = default;
  /// The per-channel map that it computes with these parameters. Fails, with the reason, if
  /// it has none.
  virtual ChannelMap channel_map(Shapes bottoms, std::vector<Array> params) const = 0;
};

// ---- Files

/// A layer whose blobs the dialects of Caffe store in different ways.
class StoredInDialects {
 public:
  virtual ~StoredInDialects() = default;
  /// Turns blobs as some dialect stored them into this layer's parameters, and back.
  virtual void from_stored(LayerWeights& weights) const = 0;
  virtual void to_stored(LayerWeights& weights) const = 0;
};

/// A layer that another Caffe needs written differently, or built from other layers. Any other is
/// copied as it is, if that Caffe has its type.
class DialectExportable {
 public:
  virtual ~DialectExportable() = default;
  virtual void to_dialect(DialectExport& target) const = 0;
};

class OnnxExportable {
 public:
  virtual ~OnnxExportable() = default;
  /// Builds its tops from its bottoms, in the TEST phase. Fails if ONNX cannot express the layer.
  virtual Names to_onnx(OnnxBuilder& onnx) const = 0;
};

}  // namespace caffe
