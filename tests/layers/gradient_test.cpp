// Every layer with a backward pass, against finite differences.
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

const Shape kImages{2, 4, 3, 5};

void check_layer(const std::string& type, const std::string& settings) {
  check_gradients(input("x", kImages) + layer(type, "x", "y", settings));
}

// The pooling changes nothing, but hands on a channels-last "x" when graph passes are on.
void check_channels_last(const std::string& layers) {
  check_gradients(input("in", kImages) +
                  layer("Pooling", "in", "x", "pooling_param { pool: AVE kernel_size: 1 }") +
                  layers);
}

TEST(Gradient, Relu) {
  for (const char* slope : {"0", "0.3", "-0.5"})
    check_layer("ReLU", concat("relu_param { negative_slope: ", slope, " }"));
}

TEST(Gradient, Relu6) {
  const std::string wide = layer("Power", "x", "wide", "power_param { scale: 9 }");
  for (const char* slope : {"0", "0.3"})
    check_channels_last(
        wide + layer("ReLU6", "wide", "y", concat("relu6_param { negative_slope: ", slope, " }")));
}

TEST(Gradient, Tanh) { check_layer("TanH", ""); }

TEST(Gradient, Dropout) {
  check_channels_last(layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.3 }"));
  check_gradients(input("x", kImages) + layer("Dropout", "x", "y"), NetPhase::kTest);
}

TEST(Gradient, Softmax) {
  for (const int axis : {0, 1, 2, -1})
    check_channels_last(layer("Softmax", "x", "y", concat("softmax_param { axis: ", axis, " }")));
}

TEST(Gradient, ConvolutionAndDeconvolution) {
  for (const char* type : {"Convolution", "Deconvolution"}) {
    for (const char* settings :
         {"num_output: 3 kernel_size: 3 pad: 1",
          "num_output: 4 group: 4 kernel_size: 4 stride: 2 pad: 1",
          "num_output: 6 group: 2 kernel_size: 2 dilation: 2 bias_term: false",
          "num_output: 2 kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 1 pad_w: 2"}) {
      check_layer(type, concat("convolution_param { ", settings, " }"));
    }
    check_gradients(
        input("a", {1, 2, 3, 3}) + input("b", {1, 2, 3, 3}) +
        layer(type, "a b", "y", "top: 'z' convolution_param { num_output: 2 kernel_size: 2 }"));
    check_gradients(
        input("x", {2, 2, 2, 3, 3}) +
        layer(type, "x", "y", "convolution_param { axis: 2 num_output: 2 kernel_size: 2 }"));
  }
}

TEST(Gradient, Pooling) {
  for (const char* method : {"MAX", "AVE"}) {
    for (const char* window :
         {"kernel_size: 2 stride: 2", "kernel_size: 3 pad: 1", "global_pooling: true"}) {
      check_layer("Pooling", concat("pooling_param { pool: ", method, " ", window, " }"));
    }
  }
  check_layer(
      "Pooling",
      "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 count_include_pad: false }");
}

TEST(Gradient, InnerProduct) {
  for (const char* settings : {"", "transpose: true", "axis: 2 bias_term: false"}) {
    check_channels_last(layer("InnerProduct", "x", "y",
                              concat("inner_product_param { num_output: 3 ", settings, " }")));
  }
}

TEST(Gradient, BatchNorm) {
  for (const char* settings : {"", "scale_bias: true", "use_global_stats: true",
                               "use_global_stats: true scale_bias: true"}) {
    check_layer("BatchNorm", concat("batch_norm_param { ", settings, " }"));
  }
  check_gradients(input("x", {6, 3}) + layer("BatchNorm", "x", "y"));
}

TEST(Gradient, BatchNormFusedWithScaleReluAndSum) {
  check_channels_last(
      layer("BatchNorm", "x", "a") + layer("Scale", "a", "b", "scale_param { bias_term: true }") +
      layer("ReLU", "b", "c", "relu_param { negative_slope: 0.2 }") + layer("Eltwise", "x c", "y"));
}

TEST(Gradient, ScaleAndBias) {
  for (const char* axes : {"", "num_axes: 0", "axis: 2 num_axes: -1", "axis: 0 num_axes: 2"}) {
    check_channels_last(
        layer("Scale", "x", "y", concat("scale_param { bias_term: true ", axes, " }")));
    check_channels_last(layer("Bias", "x", "y", concat("bias_param { ", axes, " }")));
  }
  check_channels_last(input("s", {4, 3}) +
                      layer("Scale", "x s", "y", "scale_param { bias_term: true }"));
  check_channels_last(input("b", {4, 3}) + layer("Bias", "x b", "y"));
}

TEST(Gradient, SmoothActivations) {
  // The inputs keep away from 0, which the shifts move to the bends at -3 and 3.
  for (const int shift : {-3, 3}) {
    const std::string start =
        input("x", kImages) +
        layer("Power", "x", "u", concat("power_param { scale: 3 shift: ", shift, " }"));
    for (const char* type : {"HardSigmoid", "HardSwish", "GELU", "Mish", "Erf"})
      check_gradients(start + layer(type, "u", "y"));
    check_gradients(start + layer("GELU", "u", "y", "gelu_param { approximate: true }"));
  }
}

TEST(Gradient, PadAndStridedSlice) {
  for (const char* mode : {"CONSTANT", "REFLECT", "EDGE", "WRAP"}) {
    check_channels_last(
        layer("Pad", "x", "y",
              concat("pad_param { axis: 1 begin: [1, 4, 0] end: [0, 2, 1] mode: ", mode, " }")));
  }
  check_channels_last(layer("StridedSlice", "x", "y",
                            "strided_slice_param { axis: [1, 3] begin: [-1, 1] step: [-2, 3] }"));
}

TEST(Gradient, Resize) {
  for (const char* settings :
       {"scale_h: 2 scale_w: 0.7", "coordinates: ASYMMETRIC rounding: CEIL height: 7 width: 6",
        "mode: LINEAR scale_h: 1.5 scale_w: 0.5",
        "mode: LINEAR coordinates: PYTORCH_HALF_PIXEL height: 1 width: 8",
        "mode: CUBIC height: 5 width: 3",
        "mode: CUBIC coordinates: ALIGN_CORNERS height: 2 width: 9"})
    check_channels_last(layer("Resize", "x", "y", concat("resize_param { ", settings, " }")));
}

TEST(Gradient, Broadcast) {
  const auto combined = [](const char* operation, const char* bottoms) {
    return layer("Broadcast", bottoms, "y",
                 concat("broadcast_param { operation: ", operation, " }"));
  };
  for (const Shape& shape : {Shape{2, 4, 1, 1}, {2, 1, 3, 5}, {4, 3, 1}, {2, 4, 3, 5}}) {
    const std::string operand = input("b", shape);
    for (const char* operation : {"ADD", "SUB", "MUL"})
      check_channels_last(operand + combined(operation, shape[1] == 4 ? "x b" : "b x"));
    check_channels_last(operand + layer("Exp", "b", "e") + combined("DIV", "x e"));
  }
  for (const char* operation : {"MAX", "MIN"})
    check_gradients(input("a", {3, 1}) + input("b", {4}) + combined(operation, "a b"));
}

TEST(Gradient, Reduce) {
  for (const char* operation : {"SUM", "MEAN", "MAX", "MIN"}) {
    for (const char* axes : {"axis: 1", "axis: [2, 3] keep_dims: false", "axis: [0, 2]"})
      check_channels_last(layer("Reduce", "x", "y",
                                concat("reduce_param { operation: ", operation, " ", axes, " }")));
  }
}

TEST(Gradient, LayerNormAndGroupNorm) {
  for (const char* settings : {"", "axis: 1", "axis: 1 num_axes: 3 scale_bias: false"})
    check_channels_last(
        layer("LayerNorm", "x", "y", concat("layer_norm_param { eps: 0.1 ", settings, " }")));
  for (const char* settings : {"", "group: 2", "group: 1 scale_bias: false"})
    check_channels_last(
        layer("GroupNorm", "x", "y", concat("group_norm_param { ", settings, " }")));
}

TEST(Gradient, MatMul) {
  for (const auto& [a, b] : {std::pair(Shape{2, 3, 4}, Shape{2, 4, 2}),
                             {{2, 3, 4}, {4, 2}},
                             {{3, 4}, {2, 4, 2}},
                             {{2, 1, 2, 3}, {3, 3, 2}}})
    check_gradients(input("a", a) + input("b", b) + layer("MatMul", "a b", "y"));
}

TEST(Gradient, Eltwise) {
  const std::string inputs =
      input("a", {2, 3, 2, 2}) + input("b", {2, 3, 2, 2}) + input("c", {2, 3, 2, 2});
  for (const char* settings : {"", "coeff: [0.5, 1, -2]", "operation: PROD", "operation: MAX"}) {
    check_gradients(inputs +
                    layer("Eltwise", "a b c", "y", concat("eltwise_param { ", settings, " }")));
  }
  check_gradients(inputs + layer("Eltwise", "a b a", "y", "eltwise_param { operation: PROD }"));
}

TEST(Gradient, ConcatAndCrop) {
  for (const int axis : {0, 1, 3})
    check_channels_last(
        layer("Concat", "x in x", "y", concat("concat_param { axis: ", axis, " }")));
  check_channels_last(input("size", {2, 2, 2, 3}) +
                      layer("Crop", "x size", "y", "crop_param { axis: 1 offset: [2, 0, 1] }"));
}

TEST(Gradient, CropCenterAndInterpToABlobsSize) {
  check_channels_last(
      layer("CropCenter", "x", "y", "crop_center_param { crop_size: [0, 1, 1, 1] }"));
  check_channels_last(input("size", {1, 1, 4, 7}) +
                      layer("Interp", "x size", "y", "interp_param { use_blob_size: true }"));
}

TEST(Gradient, ShuffleChannel) {
  for (const int groups : {2, 3}) {
    check_channels_last(layer("Concat", "x x x", "wide") +
                        layer("ShuffleChannel", "wide", "y",
                              concat("shuffle_channel_param { group: ", groups, " }")));
  }
}

TEST(Gradient, SoftmaxWithLoss) {
  for (const char* settings :
       {"", "loss_weight: 2.5 loss_param { ignore_label: 1 }",
        "loss_param { normalization: BATCH_SIZE }", "loss_param { normalization: NONE }"}) {
    check_channels_last(input("label", {2, 1, 3, 5}) +
                        layer("SoftmaxWithLoss", "x label", "loss", settings));
  }
}

TEST(Gradient, SmoothedFocalAndDiceLosses) {
  for (const auto& [type, settings] :
       {std::pair("SoftmaxWithLoss", "loss_param { label_smoothing: 0.2 ignore_label: 1 }"),
        {"FocalLoss",
         "focal_loss_param { gamma: 1.5 alpha: 0.5 } loss_param { label_smoothing: 0.1 }"},
        {"DiceLoss",
         "loss_weight: 2.5 dice_loss_param { smooth: 1 } loss_param { ignore_label: 1 }"}}) {
    check_channels_last(input("label", {2, 1, 3, 5}) + layer(type, "x label", "loss", settings));
  }
}

TEST(Gradient, Functions) {
  for (const auto& [type, settings] : {std::pair("AbsVal", ""),
                                       {"BNLL", ""},
                                       {"Sigmoid", ""},
                                       {"ELU", "elu_param { alpha: 0.5 }"},
                                       {"Swish", "swish_param { beta: 1.5 }"},
                                       {"Clip", "clip_param { min: -0.512 max: 0.768 }"},
                                       {"Exp", "exp_param { base: 2 scale: 0.5 }"},
                                       {"Log", "log_param { shift: 3 base: 10 }"},
                                       {"Power", "power_param { power: 1.5 shift: 3 scale: -0.5 }"},
                                       {"PReLU", ""},
                                       {"PReLU", "prelu_param { channel_shared: true }"}}) {
    check_channels_last(layer(type, "x", "y", settings));
  }
}

TEST(Gradient, Normalizers) {
  for (const auto& [type, settings] :
       {std::pair("LRN", "lrn_param { local_size: 3 k: 2 }"),
        {"LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"},
        {"MVN", ""},
        {"MVN", "mvn_param { across_channels: true normalize_variance: false }"},
        {"Normalize", ""},
        {"Normalize", "norm_param { across_spatial: false channel_shared: false }"}}) {
    check_channels_last(layer(type, "x", "y", settings));
  }
}

TEST(Gradient, Rearrangements) {
  for (const auto& [type, settings] :
       {std::pair("Flatten", ""),
        {"Reshape", "reshape_param { shape { dim: [0, -1, 5] } }"},
        {"Permute", "permute_param { order: [3, 1] }"},
        {"Slice", "top: 'z' slice_param { slice_point: 1 }"},
        {"Split", "top: 'z'"},
        {"Tile", "tile_param { axis: 2 tiles: 2 }"},
        {"Reduction", "reduction_param { axis: 2 operation: SUMSQ coeff: 0.1 }"},
        {"Im2col", "convolution_param { kernel_size: 2 pad: 1 stride: 2 }"},
        {"SPP", "spp_param { pyramid_height: 2 }"},
        {"Interp", "interp_param { zoom_factor: 2 pad_beg: -1 }"},
        {"Interp", "interp_param { height: 2 width: 7 }"}}) {
    check_channels_last(layer(type, "x", "y", settings));
  }
}

// The labels, from 0 to 2, serve as images and as corners.
TEST(Gradient, PoolingOverRegions) {
  const std::string inputs = input("x", {3, 8, 4, 5}) + input("label", {6, 5});
  check_gradients(inputs + layer("ROIPooling", "x label", "y",
                                 "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 2 }"));
  check_gradients(inputs +
                  layer("PSROIPooling", "x label", "y",
                        "psroi_pooling_param { output_dim: 2 group_size: 2 spatial_scale: 1.5 }"));
}

TEST(Gradient, Reorg) {
  check_gradients(input("x", {2, 4, 2, 4}) + layer("Reorg", "x", "y", "reorg_param { stride: 2 }"));
}

TEST(Gradient, SmoothL1LossWithBothWeights) {
  check_gradients(
      input("a", {4, 6}) + input("b", {4, 6}) + input("label", {4, 6}) +
      layer("SmoothL1Loss", "a b label label", "loss", "smooth_l1_loss_param { sigma: 1.5 }"));
}

TEST(Gradient, OtherConvolutions) {
  check_layer("ConvolutionDepthwise", "convolution_param { kernel_size: 2 }");
  for (const char* type : {"Convolution", "Deconvolution"}) {
    for (const Shape& shape : {Shape{2, 2, 5}, Shape{1, 2, 3, 2, 3}}) {
      check_gradients(
          input("x", shape) +
          layer(type, "x", "y",
                "convolution_param { num_output: 4 group: 2 kernel_size: 2 stride: 2 }"));
    }
  }
}

TEST(Gradient, LayersOfSeveralBottoms) {
  check_channels_last(input("a", {2, 4}) + layer("Axpy", "a x in", "y"));
  check_gradients(input("c", {1, 2, 3}) + input("gates", {1, 2, 12}) + input("label", {1, 2}) +
                  layer("LSTMUnit", "c gates label", "y", "top: 'h'"));
  check_gradients(input("label", {4}) +
                  layer("Embed", "label", "y", "embed_param { input_dim: 3 num_output: 2 }"));
  check_gradients(input("x", {3, 2}) + input("label", {5}) + layer("BatchReindex", "x label", "y"));
  check_gradients(input("x", {8, 2}) + input("label", {8, 1}) + layer("Filter", "x label", "y"));
}

TEST(Gradient, OtherLosses) {
  const std::string pair = input("a", {4, 3}) + input("b", {4, 3});
  for (const char* type : {"EuclideanLoss", "L1Loss", "SmoothL1Loss"})
    check_gradients(pair + layer(type, "a b", "loss"));
  check_gradients(pair + input("label", {4, 3}) + layer("SmoothL1Loss", "a b label", "loss"));
  check_gradients(
      pair + input("label", {4}) +
      layer("ContrastiveLoss", "a b label", "loss", "contrastive_loss_param { margin: 3 }"));
  check_gradients(
      input("a", {4, 3}) + input("label", {4, 3}) +
      layer("SigmoidCrossEntropyLoss", "a label", "loss", "loss_param { ignore_label: 2 }"));
  const std::string scored = input("a", {4, 3}) + input("label", {4});
  check_gradients(scored + layer("HingeLoss", "a label", "loss", "hinge_loss_param { norm: L2 }"));
  check_gradients(scored + layer("Softmax", "a", "p") +
                  layer("MultinomialLogisticLoss", "p label", "loss"));
  check_gradients(scored + input("gains", {3, 3}) + layer("InfogainLoss", "a label gains", "loss"));
  check_gradients(scored + layer("SoftmaxWithLoss", "a label", "loss",
                                 "loss_param { label_weights: [0.5, 2, 1] }"));
}

}  // namespace
}  // namespace caffe::testing
