// The registry: a row for each layer type. layer_type.hpp explains the columns.
#include "layers/layer_type.hpp"

namespace caffe {
namespace layer_table {

using enum Category;
using enum LabelBottom::Kind;

constexpr Dialects kJacinto = kJacinto015 | kJacinto017;
constexpr LabelBottom kAccuracyLabels{.kind = kClasses, .axis_block = "accuracy_param"};

}  // namespace layer_table

using namespace layer_table;

// clang-format off
constexpr LayerType kLayerTypes[] = {
    // ---- Sources and sinks
    {"Input", create<class InputLayer>, kInput, kAllDialects},
    {"Data", create<class DataLayer>, kData, kAllDialects, {.read_config = config_of<DataLayer>}},
    {"DenseImageData", create<class DenseImageDataLayer>, kData, kNoDialect,
     {.read_config = config_of<DenseImageDataLayer>}},
    {"ImageData", create<class ImageDataLayer>, kData, kAllDialects,
     {.read_config = config_of<ImageDataLayer>}},
    {"ImageLabelData", create<class ImageLabelDataLayer>, kData, kJacinto,
     {.read_config = config_of<ImageLabelDataLayer>}},
    {"ImageLabelListData", create<class ImageLabelListDataLayer>, kData, kJacinto,
     {.read_config = config_of<ImageLabelListDataLayer>}},
    {"ImageSegData", create<class ImageSegDataLayer>, kData, kNoDialect,
     {.read_config = config_of<ImageSegDataLayer>}},
    {"AnnotatedData", create<class AnnotatedDataLayer>, kData, kJacinto017,
     {.read_config = config_of<AnnotatedDataLayer>, .padded_top = 1}},
    {"TextLineData", create<class TextLineDataLayer>, kData, kNoDialect,
     {.read_config = config_of<TextLineDataLayer>, .gives_valid_lengths = true}},
    {"HDF5Data", create<class Hdf5DataLayer>, kData, kAllDialects},
    {"MemoryData", create<class MemoryDataLayer>, kData, kAllDialects},
    {"DummyData", create<class DummyDataLayer>, kGenerator, kAllDialects,
     {.stands_in_for_data = true, .shares_memory = true}},
    {"Parameter", create<class ParameterLayer>, kGenerator, kBvlc, {.shares_memory = true}},
    {"ContinuationIndicator", create<class ContinuationIndicatorLayer>, kGenerator, kNoDialect,
     {.gives_sequence_starts = true}},
    {"SyntheticLabels", create<class SyntheticLabelsLayer>},
    {"HDF5Output", create<class Hdf5OutputLayer>, kOther, kAllDialects},
    {"Silence", create<class SilenceLayer>, kOther, kAllDialects, {.skips_unused_rows = true}},

    // ---- Linear layers
    {"Convolution", create<class ConvolutionLayer>, kConvolution, kAllDialects},
    {"ConvolutionDepthwise", create<ConvolutionLayer>, kConvolution, kAllDialects},
    {"DepthwiseConvolution", create<ConvolutionLayer>, kConvolution, kAllDialects},
    {"Deconvolution", create<class DeconvolutionLayer>, kDeconvolution, kAllDialects},
    {"CuDNNDeconvolution", create<DeconvolutionLayer>, kDeconvolution, kAllDialects,
     {.synonym_of = "Deconvolution"}},
    {"InnerProduct", create<class InnerProductLayer>, kInnerProduct, kAllDialects},
    {"Embed", create<class EmbedLayer>, kOther, kAllDialects},
    {"Scale", create<class ScaleLayer>, kScale, kAllDialects, {.safe_in_place = kAllDialects}},
    {"Bias", create<class BiasLayer>, kOther, kAllDialects,
     {.keeps_positions = true, .quantized_output = true, .safe_in_place = kAllDialects}},
    {"Eltwise", create<class EltwiseLayer>, kMerge, kAllDialects, {.keeps_positions = true, .quantized_output = true}},
    {"Axpy", create<class AxpyLayer>, kOther, kJacinto017},
    {"Reduction", create<class ReductionLayer>, kOther, kAllDialects},
    {"Broadcast", create<class BroadcastLayer>},
    {"Reduce", create<class ReduceLayer>},
    {"MatMul", create<class MatMulLayer>, kOther, kNoDialect, {.reads_whole_image = true}},

    // ---- Normalization
    {"BatchNorm", create<class BatchNormLayer>, kBatchNorm, kAllDialects,
     {.safe_in_place = kBvlc | kJacinto017}},
    {"BN", create<class BnLayer>, kBatchNorm},
    {"LayerNorm", create<class LayerNormLayer>},
    {"GroupNorm", create<class GroupNormLayer>, kOther, kNoDialect, {.keeps_positions = true, .reads_whole_image = true}},
    {"LRN", create<class LrnLayer>, kOther, kAllDialects, {.keeps_positions = true}},
    {"MVN", create<class MvnLayer>, kOther, kAllDialects, {.keeps_positions = true, .reads_whole_image = true}},
    {"Normalize", create<class NormalizeLayer>, kOther, kJacinto017, {.keeps_positions = true, .reads_whole_image = true}},

    // ---- Activations
    {"AbsVal", create<class AbsValLayer>, kActivation, kAllDialects},
    {"BNLL", create<class BnllLayer>, kActivation, kAllDialects},
    {"Clip", create<class ClipLayer>, kActivation},
    {"ELU", create<class EluLayer>, kActivation, kAllDialects, {.safe_in_place = kAllDialects}},
    {"Exp", create<class ExpLayer>, kActivation, kAllDialects},
    {"Erf", create<class ErfLayer>, kActivation},
    {"GELU", create<class GeluLayer>, kActivation},
    {"HardSigmoid", create<class HardSigmoidLayer>, kActivation},
    {"HardSwish", create<class HardSwishLayer>, kActivation},
    {"Mish", create<class MishLayer>, kActivation},
    {"Log", create<class LogLayer>, kActivation, kAllDialects},
    {"Power", create<class PowerLayer>, kActivation, kAllDialects},
    {"ReLU", create<class ReluLayer>, kActivation, kAllDialects,
     {.quantized_output = true, .fused_on_chip = true, .safe_in_place = kAllDialects}},
    {"ReLU6", create<class Relu6Layer>, kActivation, kNoDialect,
     {.quantized_output = true, .fused_on_chip = true}},
    {"Sigmoid", create<class SigmoidLayer>, kActivation, kAllDialects,
     {.gives_probabilities = true, .safe_in_place = kAllDialects}},
    {"Swish", create<class SwishLayer>, kActivation},
    {"TanH", create<class TanhLayer>, kActivation, kAllDialects, {.safe_in_place = kAllDialects}},
    {"Threshold", create<class ThresholdLayer>, kActivation, kAllDialects},
    {"PReLU", create<class PreluLayer>, kOther, kAllDialects,
     {.keeps_positions = true, .quantized_output = true, .safe_in_place = kAllDialects}},
    {"Softmax", create<class SoftmaxLayer>, kOther, kAllDialects,
     {.gives_probabilities = true, .applies_softmax = true}},
    {"Dropout", create<class DropoutLayer>, kDropout, kAllDialects, {.safe_in_place = kAllDialects}},

    // ---- Pooling and resampling
    {"Pooling", create<class PoolingLayer>, kPooling, kAllDialects, {.quantized_output = true}},
    {"SPP", create<class SppLayer>, kPooling, kAllDialects},
    {"Resize", create<class ResizeLayer>, kOther, kNoDialect,
     {.only_resizes = true, .has_shape_reference = true}},
    {"Im2col", create<class Im2colLayer>, kOther, kAllDialects},
    {"Interp", create<class InterpLayer>, kOther, kNoDialect,
     {.only_resizes = true, .has_shape_reference = true}},
    {"Unpooling", create<class UnpoolingLayer>, kOther, kNoDialect, {.size_fields = "unpool"}},
    {"Upsample", create<class UpsampleLayer>, kOther, kNoDialect, {.size_fields = "upsample"}},

    // ---- Shapes
    {"Split", create<class SplitLayer>, kSplit, kAllDialects,
     {.only_rearranges = true, .shares_memory = true}},
    {"Flatten", create<class FlattenLayer>, kReshape, kAllDialects,
     {.only_rearranges = true, .shares_memory = true}},
    {"Reshape", create<class ReshapeLayer>, kReshape, kAllDialects,
     {.only_rearranges = true, .shares_memory = true}},
    {"Permute", create<class PermuteLayer>, kIndexing, kJacinto017,
     {.only_rearranges = true, .shares_memory = true}},
    {"Transpose", create<PermuteLayer>, kIndexing, kNoDialect, {.only_rearranges = true}},
    {"Reverse", create<class ReverseLayer>, kIndexing, kNoDialect,
     {.only_rearranges = true, .reads_whole_image = true}},
    {"Tile", create<class TileLayer>, kIndexing, kAllDialects, {.only_rearranges = true}},
    {"Crop", create<class CropLayer>, kIndexing, kAllDialects,
     {.only_rearranges = true, .has_shape_reference = true}},
    {"CropCenter", create<class CropCenterLayer>, kIndexing, kNoDialect, {.only_rearranges = true}},
    {"ShuffleChannel", create<class ShuffleChannelLayer>, kIndexing, kNoDialect,
     {.only_rearranges = true}},
    {"Slice", create<class SliceLayer>, kIndexing, kAllDialects, {.shares_memory = true}},
    {"StridedSlice", create<class StridedSliceLayer>, kIndexing},
    {"Pad", create<class PadLayer>, kIndexing},
    {"BatchReindex", create<class BatchReindexLayer>, kIndexing, kAllDialects},
    {"Filter", create<class FilterLayer>, kOther, kAllDialects},
    {"Concat", create<class ConcatLayer>, kMerge, kAllDialects,
     {.quantized_output = true, .shares_memory = true}},

    // ---- Sequences
    {"LSTM", create<class LstmLayer>, kRecurrent, kBvlc | kJacinto017},
    {"Lstm", create<LstmLayer>, kRecurrent},
    {"RNN", create<class RnnLayer>, kRecurrent, kBvlc | kJacinto017},
    {"LSTMUnit", create<class LstmUnitLayer>, kOther, kBvlc | kJacinto017},
    {"LeakyIntegrator", create<class LeakyIntegratorLayer>},
    {"TimeDelay", create<class TimeDelayLayer>},

    // ---- Detection
    {"PriorBox", create<class PriorBoxLayer>, kOther, kJacinto017},
    {"DetectionOutput", create_padded<class DetectionOutputLayer>, kDetectionOutput, kJacinto017,
     {.padded_top = 0}},
    {"Yolov3DetectionOutput", create_padded<class Yolov3DetectionOutputLayer>, kDetectionOutput,
     kNoDialect, {.padded_top = 0, .foreground_block = "yolov3_detection_output_param"}},
    {"ROIPooling", create<class RoiPoolingLayer>},
    {"PSROIPooling", create<class PsroiPoolingLayer>},
    {"Reorg", create<class ReorgLayer>, kIndexing, kNoDialect, {.only_rearranges = true}},

    // ---- Losses
    {"SoftmaxWithLoss", create<class SoftmaxWithLossLayer>, kLoss, kAllDialects,
     {.labels = {.kind = kClasses, .axis_block = "softmax_param"}, .gives_probabilities = true,
      .applies_softmax = true}},
    {"InfogainLoss", create<class InfogainLossLayer>, kLoss, kAllDialects,
     {.labels = {.kind = kClasses, .axis_block = "infogain_loss_param"},
      .gives_probabilities = true, .applies_softmax = true}},
    {"FocalLoss", create<class FocalLossLayer>, kLoss, kNoDialect,
     {.labels = {.kind = kClasses, .axis_block = "focal_loss_param"}, .gives_probabilities = true,
      .applies_softmax = true}},
    {"DiceLoss", create<class DiceLossLayer>, kLoss, kNoDialect,
     {.labels = {.kind = kClasses, .axis_block = "dice_loss_param"}, .applies_softmax = true}},
    {"HingeLoss", create<class HingeLossLayer>, kLoss, kAllDialects, {.labels = {kClassPerSample}}},
    {"MultinomialLogisticLoss", create<class MultinomialLogisticLossLayer>, kLoss, kAllDialects,
     {.labels = {kClassPerSample}}},
    {"EuclideanLoss", create<class EuclideanLossLayer>, kLoss, kAllDialects, {.labels = {kValues}}},
    {"L1Loss", create<class L1LossLayer>, kLoss, kJacinto, {.labels = {kValues}}},
    {"SmoothL1Loss", create<class SmoothL1LossLayer>, kLoss, kJacinto017, {.labels = {kValues}}},
    {"SigmoidCrossEntropyLoss", create<class SigmoidCrossEntropyLossLayer>, kLoss, kAllDialects,
     {.labels = {kValues}}},
    {"ContrastiveLoss", create<class ContrastiveLossLayer>, kLoss, kAllDialects,
     {.labels = {.kind = kPairFlags, .bottom = 2}}},
    {"MultiBoxLoss", create<class MultiBoxLossLayer>, kLoss, kJacinto017,
     {.labels = {.kind = kObjects, .bottom = 3}, .skips_unused_rows = true}},
    {"CtcLoss", create<class CtcLossLayer>, kLoss, kNoDialect, {.labels = {kSequences}}},
    {"WarpCTCLoss", create<CtcLossLayer>, kLoss, kNoDialect,
     {.labels = {.kind = kSequences, .bottom = LabelBottom::kLast}}},

    // ---- Metrics
    {"Accuracy", create<class AccuracyLayer>, kMetric, kAllDialects, {.labels = kAccuracyLabels}},
    {"IOUAccuracy", create<class IouAccuracyLayer>, kMetric, kNoDialect,
     {.labels = kAccuracyLabels}},
    {"SegmentationAccuracy", create<class SegmentationAccuracyLayer>, kMetric, kNoDialect,
     {.labels = kAccuracyLabels}},
    {"SegAccuracy", create<class SegAccuracyLayer>, kMetric, kNoDialect,
     {.labels = {.kind = kClasses, .axis_block = "accuracy_param",
                 .ignore_block = "seg_accuracy_param"},
      .score_names = "pixel accuracy,mean recall,mean IoU"}},
    {"CTCGreedyDecoder", create<class CtcGreedyDecoderLayer>, kMetric, kNoDialect,
     {.labels = {kSequences}, .picks_classes = true}},
    {"DetectionEvaluate", create_padded<class DetectionEvaluateLayer>, kMetric, kJacinto017,
     {.labels = {kObjects}, .padded_top = 0, .skips_unused_rows = true}},
    {"ArgMax", create<class ArgMaxLayer>, kOther, kAllDialects, {.picks_classes = true}},

    // ---- Types of other Caffes that are not built in
    {"Python", nullptr, kOther, kAllDialects,
     {.advice = "it takes the caffe command, or a net that is opened from Python"}},
    {"WindowData", nullptr, kData, kAllDialects,
     {.advice = "cut the windows out into files, and list those for ImageData"}},
};
// clang-format on

std::span<const LayerType> built_in_layer_types() { return kLayerTypes; }

}  // namespace caffe
