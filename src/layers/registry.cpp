#include "layers/registry.hpp"

#include <algorithm>

#include "format/onnx_metadata.hpp"
#include "layers/inserted_layers.hpp"

namespace caffe {
namespace {

struct ForkTypes {
  const char* names;
  std::string_view advice;
};

// The best-known types of other forks that are not built in. Those in capitals are V1's.
constexpr ForkTypes kLeftOut[] = {
    {"BoxAnnotatorOHEM SoftmaxWithLossOHEM SmoothL1LossOHEM",
     "train R-FCN with a net that has no hard example mining"},
    {"Yolov3 GaussianYolov3 RegionLoss YoloSeg", "a YOLO net can be run, but not trained"},
    {"MarginInnerProduct LargeMarginInnerProduct CenterLoss LabelSpecificAdd",
     "it only serves a face net's loss, so use the deploy net"},
    {"Correlation Correlation1D FlowWarp Resample ChannelNorm Downsample DataAugmentation "
     "FlowAugmentation GenerateAugmentationParameters CustomData",
     "neither are FlowNet's other layers"},
    {"Convolution3D NdConvolution CONVOLUTION3D", "Convolution takes any number of axes"},
    {"Pooling3D NdPooling POOLING3D", "Pooling takes only images"},
    {"VideoData VIDEO_DATA", "give clips to HDF5Data, or load them in a Python layer"},
    {"DetectNetTransformation", "a DetectNet can be run, but not trained"},
    {"MatWrite MAT_WRITE", "remove it; caffe predict -blobs saves any blob"},
    {"DenseCRF DENSE_CRF", "remove it, and refine the scores that caffe predict -blobs saves"},
    {"ImageLabelmapData", "ImageSegData and DenseImageData read images with label maps"},
    {"YoloDetectionOutput ROIAlign", "write it as a Python layer"},
    {"INTERP IMAGE_SEG_DATA SEG_ACCURACY",
     "write the net with layer blocks, where it is Interp, ImageSegData or SegAccuracy"}};

std::string_view advice_for(const std::string& type) {
  for (const auto& [names, advice] : kLeftOut) {
    if (std::ranges::count(split(names, ' '), type) > 0) return advice;
  }
  return layer_type(type).properties.advice;
}

std::string refusal_of(const std::string& type, const std::vector<std::string>& known) {
  const std::string_view advice = advice_for(type);
  if (!advice.empty()) return concat("the layer type ", type, " is not supported; ", advice);
  const std::string hint = did_you_mean(type, known, kAllChoices);
  return concat("unknown layer type ", quote(type),
                hint.ends_with('?') ? "" : ", which is not supported", hint);
}

std::string check_built_in(const std::string& type, bool is_same_layer) {
  const bool known = layer_type(type).create != nullptr || type == kPythonType;
  return known || (!is_same_layer && advice_for(type).empty())
             ? ""
             : refusal_of(type, LayerRegistry().types());
}

}  // namespace

LayerRegistry::LayerRegistry() {
  for (const LayerType& type : built_in_layer_types()) {
    if (type.create != nullptr) add(std::string(type.name), type.create);
  }
}

void LayerRegistry::add(const std::string& type, Factory factory) {
  // A program's own loss keeps working when one of its name comes to be built in.
  if (factories_.contains(type) && layer_type(type).category != Category::kLoss)
    fail("the layer type ", quote(type), " is already registered");
  factories_[type] = std::move(factory);
}

std::vector<std::string> LayerRegistry::types() const {
  std::vector<std::string> names;
  names.reserve(factories_.size());
  for (const auto& [type, factory] : factories_) names.push_back(type);
  return names;
}

LayerPointer LayerRegistry::make(const LayerSetup& setup) const {
  const LayerSpec& spec = setup.spec;
  const auto found = factories_.find(spec.type);
  if (found != factories_.end()) return found->second(setup);
  if (spec.type.empty()) spec.location().fail("type is missing");
  spec.settings.location("type").fail(refusal_of(spec.type, types()));
}

Settings read_net(const std::string& path) {
  if (is_onnx(path))
    fail(path,
         " is an ONNX model, and a prototxt is needed here; caffe convert -to doppio makes one");
  return Settings::read(path, "NetParameter", check_built_in);
}

Settings read_solver(const std::string& path) {
  return Settings::read(path, "SolverParameter", check_built_in);
}

}  // namespace caffe
