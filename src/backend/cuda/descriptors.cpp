#include "backend/cuda/descriptors.hpp"

#include <array>

#include "core/error.hpp"

namespace caffe::cuda {
namespace {

constexpr std::string_view kDescribing = "describing a convolution";

int to_int(Index value) {
  if (value > INT32_MAX) fail("cuDNN takes sizes up to 2^31, not ", value);
  return static_cast<int>(value);
}

std::array<int, 4> sizes(const ImageView& v) {
  return {to_int(v.images), to_int(v.channels), to_int(v.rows), to_int(v.columns)};
}

}  // namespace

Descriptors::Descriptors(const ops::ConvolutionGeometry& g, Precision precision)
    : x_(make<TensorDescriptor>(kDescribing, cudnnCreateTensorDescriptor)),
      y_(make<TensorDescriptor>(kDescribing, cudnnCreateTensorDescriptor)),
      filter_(make<decltype(filter_)>(kDescribing, cudnnCreateFilterDescriptor)),
      convolution_(make<decltype(convolution_)>(kDescribing, cudnnCreateConvolutionDescriptor)) {
  const auto format = g.layout == Layout::kNchw ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC;
  const auto type = precision == Precision::kBf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
  for (const auto& [descriptor, view] : {std::pair(x(), g.x()), std::pair(y(), g.y())}) {
    const auto [n, c, h, w] = sizes(view);
    check(cudnnSetTensor4dDescriptor(descriptor, format, type, n, c, h, w), kDescribing);
  }
  const auto [k, c, h, w] = sizes(g.weights());
  check(cudnnSetFilter4dDescriptor(filter(), type, format, k, c, h, w), kDescribing);
  check(cudnnSetConvolution2dDescriptor(convolution(), to_int(g.rows.pad), to_int(g.columns.pad),
                                        to_int(g.rows.stride), to_int(g.columns.stride),
                                        to_int(g.rows.dilation), to_int(g.columns.dilation),
                                        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        kDescribing);
  check(cudnnSetConvolutionGroupCount(convolution(), to_int(g.groups)), kDescribing);
  // cuDNN's default allows TF32, so true float32 has to be asked for.
  set_math(precision == Precision::kFp32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);

  std::array<int, 4> theirs{};
  auto& [images, channels, rows, columns] = theirs;
  check(cudnnGetConvolution2dForwardOutputDim(convolution(), x(), filter(), &images, &channels,
                                              &rows, &columns),
        kDescribing);
  if (theirs != sizes(g.y())) {
    fail("cuDNN gives an output of ", join(theirs, "x"), " where Caffe has ",
         join(sizes(g.y()), "x"));
  }
}

void Descriptors::set_math(cudnnMathType_t math) {
  check(cudnnSetConvolutionMathType(convolution_.get(), math), kDescribing);
}

}  // namespace caffe::cuda
