// A row of the registry: what can be said of a layer type without building a layer. Other modules
// decide by these descriptions, and never by a type's name.
#pragma once

#include <span>
#include <string_view>

#include "layers/layer.hpp"

namespace caffe {

struct TransformConfig;
enum class MeanFile;

enum class Category {
  kOther,

  kInput,      ///< the caller fills its tops
  kData,       ///< it reads a data set
  kGenerator,  ///< it makes its tops from its settings alone

  kConvolution,
  kDeconvolution,
  kInnerProduct,
  kRecurrent,

  kBatchNorm,
  kScale,
  kActivation,  ///< a function of each value by itself, with no parameters
  kDropout,
  kPooling,
  kMerge,  ///< it joins bottoms of the same kind, side by side or element by element

  kSplit,
  kReshape,   ///< the same values in the same order
  kIndexing,  ///< values of bottom 0, selected or reordered

  kLoss,  ///< if it is built in, top 0 has a default `loss_weight` of 1
  kMetric,
  kDetectionOutput,  ///< rows of image, label, score and four corners
};

/// The other Caffes that nets can be written for.
enum Dialect : unsigned { kBvlc = 1, kJacinto015 = 2, kJacinto017 = 4 };
/// A set of dialects, joined with `|`.
using Dialects = unsigned;
constexpr Dialects kNoDialect = 0;
constexpr Dialects kAllDialects = kBvlc | kJacinto015 | kJacinto017;

std::string_view dialect_name(Dialect dialect);

/// What a loss or metric compares its predictions, bottom 0, with.
struct LabelBottom {
  enum Kind {
    kNone,
    kClasses,         ///< a class for each position along the other axes
    kClassPerSample,  ///< one class for all the values of a sample
    kValues,          ///< targets of the predictions' own shape; so is any further bottom
    kPairFlags,       ///< for each sample, whether bottoms 0 and 1 are alike
    kSequences,       ///< a sequence of classes for each sample, as CTC takes it
    kObjects,         ///< an ObjectRow for each object of the batch
  };
  static constexpr int kLast = -1;

  Kind kind = kNone;
  int bottom = 1;
  /// The block whose `axis` is the class axis; if empty, that is axis 1.
  std::string_view axis_block;
  /// The block with the `ignore_label`, if that is not `loss_param` or `accuracy_param`.
  std::string_view ignore_block;
};

/// Facts that hold for few types.
struct TypeProperties {
  LabelBottom labels;
  /// For a layer that loads images: reads what it does to them from its settings.
  TransformConfig (*read_config)(const LayerSpec&, MeanFile) = nullptr;

  bool gives_probabilities =
      false;                     ///< in its last top, such as the optional one of a softmax loss
  bool applies_softmax = false;  ///< it applies a softmax to bottom 0
  bool picks_classes = false;    ///< it picks classes from the scores in bottom 0
  bool only_rearranges = false;  ///< each top has the values of bottom 0, in some shape or order
  bool only_resizes = false;     ///< its top is bottom 0 at another size, as label maps are shrunk
  /// Each pixel of its top lies where that of its bottoms does. Its category may say so already.
  bool keeps_positions = false;
  bool has_shape_reference = false;  ///< bottom 1 only says how large an image is
  bool reads_whole_image =
      false;  ///< it keeps an image's size, but a pixel may depend on any other
  bool stands_in_for_data = false;   ///< a generator whose tops may be the net's images and labels
  bool gives_valid_lengths = false;  ///< top 2 says how much of each sample is not padding
  /// It gives a recurrent layer's `cont`, and takes its sizes from a bottom if it has one.
  bool gives_sequence_starts = false;

  int padded_top = -1;             ///< the top that may end in unused rows: see PaddedOutput
  bool skips_unused_rows = false;  ///< it can read such a top

  /// For a detector with no background, whose classes count from 1: the block with `num_classes`.
  std::string_view foreground_block;

  /// For a metric with several scores in one top: their names, with commas. The last is the main
  /// one.
  std::string_view score_names;

  /// For messages: "unpool" says that the fields unpool_h and unpool_w set the size of its top.
  std::string_view size_fields;

  // How an embedded chip runs it, by caffe-jacinto's rules.
  bool quantized_output = false;  ///< its output is a quantization point
  bool fused_on_chip = false;     ///< it runs as part of the layer before it, as ReLU does

  // How the other Caffes run it.
  Dialects safe_in_place = kNoDialect;  ///< the dialects that can run it in place
  bool shares_memory = false;           ///< in them, its top must not be overwritten in place
  std::string_view synonym_of;          ///< the type that it is another name for

  std::string_view advice;  ///< for a type that cannot be built: what to do instead
};

struct LayerType {
  std::string_view name;
  LayerPointer (*create)(const LayerSetup&);  ///< null if this Caffe does not implement it
  Category category = Category::kOther;
  Dialects dialects = kNoDialect;  ///< the other Caffes that have it
  TypeProperties properties;
};

/// The table in layer_types.cpp.
std::span<const LayerType> built_in_layer_types();

/// The row for a name. Any other type, such as a user's own, is described by Caffe's naming
/// convention: it is a loss if it ends in "Loss", and so on.
const LayerType& layer_type(std::string_view name);

inline Category category_of(const LayerSpec& layer) { return layer_type(layer.type).category; }
inline const TypeProperties& properties_of(const LayerSpec& layer) {
  return layer_type(layer.type).properties;
}

/// The position of a layer's label bottom; nothing if it has none.
std::optional<std::size_t> label_bottom(const LayerSpec& layer);

/// The axis of a loss's or metric's predictions that runs over the classes.
inline Index class_axis(const LayerSpec& layer) {
  const std::string_view block = properties_of(layer).labels.axis_block;
  return block.empty() ? 1 : layer.settings.block(block).integer("axis");
}

/// The block that holds a loss's or metric's `ignore_label`.
inline Settings ignore_label_block(const LayerSpec& layer) {
  if (const std::string_view block = properties_of(layer).labels.ignore_block; !block.empty())
    return layer.settings.block(block);
  return layer.settings.block(category_of(layer) == Category::kLoss ? "loss_param"
                                                                    : "accuracy_param");
}

/// Like `create`, for a PaddedOutput that can also give exact rows: see exact_rows.hpp.
template <class L>
LayerPointer create_padded(const LayerSetup& setup);

/// Reads the settings of an image layer of class L, whose file instantiates this.
template <class L>
TransformConfig config_of(const LayerSpec& layer, MeanFile mean_file);

}  // namespace caffe
