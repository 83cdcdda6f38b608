#include "layers/registry.hpp"

namespace caffe {

struct BuiltInLayer {
  const char* type;
  LayerPointer (*factory)(const LayerSetup&);
};

constexpr BuiltInLayer kBuiltInLayers[] = {
    {"AbsVal", create<class AbsValLayer>},
    {"Accuracy", create<class AccuracyLayer>},
    {"ArgMax", create<class ArgMaxLayer>},
    {"Axpy", create<class AxpyLayer>},
    {"BN", create<class BnLayer>},
    {"BNLL", create<class BnllLayer>},
    {"BatchNorm", create<class BatchNormLayer>},
    {"BatchReindex", create<class BatchReindexLayer>},
    {"Bias", create<class BiasLayer>},
    {"CTCGreedyDecoder", create<class CtcGreedyDecoderLayer>},
    {"Clip", create<class ClipLayer>},
    {"Concat", create<class ConcatLayer>},
    {"ContinuationIndicator", create<class ContinuationIndicatorLayer>},
    {"ContrastiveLoss", create<class ContrastiveLossLayer>},
    {"Convolution", create<class ConvolutionLayer>},
    {"ConvolutionDepthwise", create<class ConvolutionLayer>},
    {"Crop", create<class CropLayer>},
    {"CtcLoss", create<class CtcLossLayer>},
    {"CuDNNDeconvolution", create<class DeconvolutionLayer>},
    {"Data", create<class DataLayer>},
    {"Deconvolution", create<class DeconvolutionLayer>},
    {"DenseImageData", create<class DenseImageDataLayer>},
    {"DepthwiseConvolution", create<class ConvolutionLayer>},
    {"DetectionOutput", create<class DetectionOutputLayer>},
    {"Dropout", create<class DropoutLayer>},
    {"DummyData", create<class DummyDataLayer>},
    {"ELU", create<class EluLayer>},
    {"Eltwise", create<class EltwiseLayer>},
    {"Embed", create<class EmbedLayer>},
    {"EuclideanLoss", create<class EuclideanLossLayer>},
    {"Exp", create<class ExpLayer>},
    {"Filter", create<class FilterLayer>},
    {"Flatten", create<class FlattenLayer>},
    {"HDF5Data", create<class Hdf5DataLayer>},
    {"HDF5Output", create<class Hdf5OutputLayer>},
    {"HingeLoss", create<class HingeLossLayer>},
    {"IOUAccuracy", create<class IouAccuracyLayer>},
    {"Im2col", create<class Im2colLayer>},
    {"ImageData", create<class ImageDataLayer>},
    {"ImageLabelData", create<class ImageLabelDataLayer>},
    {"ImageLabelListData", create<class ImageLabelListDataLayer>},
    {"InfogainLoss", create<class InfogainLossLayer>},
    {"InnerProduct", create<class InnerProductLayer>},
    {"Input", create<class InputLayer>},
    {"Interp", create<class InterpLayer>},
    {"L1Loss", create<class L1LossLayer>},
    {"LRN", create<class LrnLayer>},
    {"LSTM", create<class LstmLayer>},
    {"LSTMUnit", create<class LstmUnitLayer>},
    {"LeakyIntegrator", create<class LeakyIntegratorLayer>},
    {"Log", create<class LogLayer>},
    {"Lstm", create<class LstmLayer>},
    {"MVN", create<class MvnLayer>},
    {"MemoryData", create<class MemoryDataLayer>},
    {"MultinomialLogisticLoss", create<class MultinomialLogisticLossLayer>},
    {"Normalize", create<class NormalizeLayer>},
    {"PReLU", create<class PreluLayer>},
    {"Parameter", create<class ParameterLayer>},
    {"Permute", create<class PermuteLayer>},
    {"Pooling", create<class PoolingLayer>},
    {"Power", create<class PowerLayer>},
    {"PriorBox", create<class PriorBoxLayer>},
    {"RNN", create<class RnnLayer>},
    {"ReLU", create<class ReluLayer>},
    {"Reduction", create<class ReductionLayer>},
    {"Reshape", create<class ReshapeLayer>},
    {"Reverse", create<class ReverseLayer>},
    {"SPP", create<class SppLayer>},
    {"Scale", create<class ScaleLayer>},
    {"SegmentationAccuracy", create<class SegmentationAccuracyLayer>},
    {"Sigmoid", create<class SigmoidLayer>},
    {"SigmoidCrossEntropyLoss", create<class SigmoidCrossEntropyLossLayer>},
    {"Silence", create<class SilenceLayer>},
    {"Slice", create<class SliceLayer>},
    {"SmoothL1Loss", create<class SmoothL1LossLayer>},
    {"Softmax", create<class SoftmaxLayer>},
    {"SoftmaxWithLoss", create<class SoftmaxWithLossLayer>},
    {"Split", create<class SplitLayer>},
    {"Swish", create<class SwishLayer>},
    {"SyntheticLabels", create<class SyntheticLabelsLayer>},
    {"TanH", create<class TanhLayer>},
    {"TextLineData", create<class TextLineDataLayer>},
    {"Threshold", create<class ThresholdLayer>},
    {"Tile", create<class TileLayer>},
    {"TimeDelay", create<class TimeDelayLayer>},
    {"Transpose", create<class PermuteLayer>},
    {"Unpooling", create<class UnpoolingLayer>},
    {"Upsample", create<class UpsampleLayer>},
    {"WarpCTCLoss", create<class CtcLossLayer>},
};

// Types that other Caffes have and this one leaves out, with what to do about it.
constexpr std::pair<std::string_view, const char*> kOmittedLayers[] = {
    {"WindowData", "cut the windows out into files, and list those for ImageData"},
    {"Python", "it takes the caffe command, or a net that is opened from Python"},
    {"AnnotatedData", "SSD nets can be run but not trained, so use the deploy net"},
    {"MultiBoxLoss", "SSD nets can be run but not trained, so use the deploy net"},
    {"DetectionEvaluate", "use the deploy net, and score what caffe predict writes"}};

LayerRegistry::LayerRegistry() {
  for (const auto& [type, factory] : kBuiltInLayers) add(type, factory);
}

void LayerRegistry::add(const std::string& type, Factory factory) {
  if (!factories_.emplace(type, std::move(factory)).second) {
    fail("the layer type ", quote(type), " is already registered");
  }
}

std::vector<std::string> LayerRegistry::types() const {
  std::vector<std::string> names;
  for (const auto& [type, factory] : factories_) names.push_back(type);
  return names;
}

LayerPointer LayerRegistry::make(const LayerSetup& setup) const {
  const LayerSpec& spec = setup.spec;
  const auto found = factories_.find(spec.type);
  if (found != factories_.end()) return found->second(setup);
  if (spec.type.empty()) spec.location().fail("type is missing");
  for (const auto& [type, advice] : kOmittedLayers) {
    if (spec.type == type)
      spec.settings.location("type").fail("the layer type ", type, " is not supported; ", advice);
  }
  spec.settings.location("type").fail("unknown layer type ", quote(spec.type),
                                      did_you_mean(spec.type, types()));
}

}  // namespace caffe
