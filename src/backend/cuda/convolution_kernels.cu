#include "backend/cuda/convolution_kernels.hpp"

#include <cuda_bf16.h>

#include "backend/cuda/launch.cuh"

namespace caffe::cuda {
namespace {

CAFFE_HOST_DEVICE void put(void* array, Index i, float value, Storage storage) {
  if (storage == Storage::kFloat) {
    static_cast<float*>(array)[i] = value;
  } else {
    static_cast<__nv_bfloat16*>(array)[i] = __float2bfloat16_rn(value);
  }
}

CAFFE_HOST_DEVICE float get(const void* array, Index i, Storage storage) {
  if (storage == Storage::kFloat) return static_cast<const float*>(array)[i];
  return __bfloat162float(static_cast<const __nv_bfloat16*>(array)[i]);
}

struct FilterOrder {
  ImageView stored, packed;

  explicit FilterOrder(const ops::ConvolutionGeometry& g)
      : stored(g.weights()), packed(g.weights()) {
    packed.layout = g.layout;
  }
  CAFFE_HOST_DEVICE Index packed_offset(Index i) const {
    const Pixel weight = stored.pixel(i);
    return packed.offset(weight.image, weight.channel, weight.row, weight.column);
  }
};

struct PackFilter {
  FilterOrder order;
  const float* weights;
  void* packed;
  Storage storage;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    put(packed, order.packed_offset(i), weights[i], storage);
  }
};

struct AddPackedGradient {
  FilterOrder order;
  const void* packed;
  Storage storage;
  float* gradient;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    gradient[i] += get(packed, order.packed_offset(i), storage);
  }
};

struct Narrow {
  const float* from;
  void* to;
  CAFFE_HOST_DEVICE void operator()(Index i) const { put(to, i, from[i], Storage::kBfloat16); }
};

struct WidenWithBias {
  AxisView view;
  const void* from;
  Storage storage;
  const float* bias;
  float* to;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    to[i] = get(from, i, storage) + (bias != nullptr ? bias[view.along(i)] : 0);
  }
};

// One axis of the depthwise kernel, in 32 bits: a GPU divides those several times faster.
struct Taps {
  int sources, targets, kernel, stride, pad, dilation;

  Taps(const ops::Window& w, bool transposed)
      : sources(static_cast<int>(transposed ? w.output : w.input)),
        targets(static_cast<int>(transposed ? w.input : w.output)),
        kernel(static_cast<int>(w.kernel)),
        stride(static_cast<int>(w.stride)),
        pad(static_cast<int>(w.pad)),
        dilation(static_cast<int>(w.dilation)) {}

  /// Calls `visit(source, tap)` for the taps that reach `target`. The transpose steps through
  /// sources, so it never meets the holes that its stride leaves.
  template <bool kTransposed, class Visit>
  CAFFE_HOST_DEVICE void visit_all(int target, const Visit& visit) const {
    if constexpr (kTransposed) {
      const int reach = dilation * (kernel - 1);
      int source = min((target + pad) / stride, sources - 1);
      for (int gap = target + pad - source * stride; source >= 0 && gap <= reach;
           --source, gap += stride) {
        if (dilation == 1 || gap % dilation == 0)
          visit(source, dilation == 1 ? gap : gap / dilation);
      }
    } else {
      for (int tap = 0, source = target * stride - pad; tap < kernel; ++tap, source += dilation) {
        if (source >= 0 && source < sources) visit(source, tap);
      }
    }
  }
};

// A thread for each element of the target; neighbouring threads have neighbouring channels.
template <bool kTransposed>
struct Depthwise {
  Taps rows, columns;
  int channels;
  const float* source;
  const float* weights;
  const float* bias;
  float* target;

  CAFFE_HOST_DEVICE void operator()(Index element) const {
    const int i = static_cast<int>(element);
    const int channel = i % channels;
    const int line = i / channels / columns.targets;
    const int first_line = line / rows.targets * rows.sources;
    float sum = bias != nullptr ? bias[channel] : 0;
    rows.visit_all<kTransposed>(line % rows.targets, [&](int row, int ky) {
      columns.visit_all<kTransposed>(i / channels % columns.targets, [&](int column, int kx) {
        sum += source[((first_line + row) * columns.sources + column) * channels + channel] *
               weights[(channel * rows.kernel + ky) * columns.kernel + kx];
      });
    });
    target[i] = sum;
  }
};

template <bool kTransposed>
void launch_depthwise(
    cudaStream_t stream, const ops::ConvolutionGeometry& g, const float* source,
    const float* weights, const float* bias,
    float* target) {  // NOLINT(readability-non-const-parameter): the kernel writes it
  launch(stream, (kTransposed ? g.x() : g.y()).count(),
         Depthwise<kTransposed>{{g.rows, kTransposed},
                                {g.columns, kTransposed},
                                static_cast<int>(g.groups),
                                source,
                                weights,
                                bias,
                                target});
}

}  // namespace

void pack_filter(cudaStream_t stream, const ops::ConvolutionGeometry& g, const float* weights,
                 void* packed, Storage storage) {
  launch(stream, g.weights().count(), PackFilter{FilterOrder(g), weights, packed, storage});
}

void add_packed_gradient(cudaStream_t stream, const ops::ConvolutionGeometry& g, const void* packed,
                         Storage storage, float* gradient) {
  launch(stream, g.weights().count(), AddPackedGradient{FilterOrder(g), packed, storage, gradient});
}

void narrow_to_bfloat16(cudaStream_t stream, Index count, const float* from, void* to) {
  launch(stream, count, Narrow{from, to});
}

void widen_with_bias(cudaStream_t stream, const ImageView& view, const void* from, Storage storage,
                     const float* bias, float* to) {
  launch(stream, view.count(), WidenWithBias{view.around_channels(), from, storage, bias, to});
}

bool suits_depthwise_kernel(const ops::ConvolutionGeometry& g) {
  const Index longest =
      max(g.rows.extent() + 2 * g.rows.pad, g.columns.extent() + 2 * g.columns.pad);
  const Index largest = max(max(g.x().count(), g.y().count()), g.weights().count());
  return g.layout == Layout::kChannelsLast && g.groups == g.inputs && g.groups == g.outputs &&
         largest + longest < INT32_MAX / 2;
}

void run_depthwise(cudaStream_t stream, const ops::ConvolutionGeometry& g, bool transposed,
                   const float* source, const float* weights, const float* bias, float* target) {
  (transposed ? launch_depthwise<true> : launch_depthwise<false>)(stream, g, source, weights, bias,
                                                                  target);
}

}  // namespace caffe::cuda
