// Matrix products, and convolutions of any shape and layout, through oneDNN 2 or 3.
// Activations are used in place; only weights are reordered to what a primitive prefers.
#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "backend/cpu/kernels.hpp"
#include "core/error.hpp"
#include "core/lru_cache.hpp"
#include "ops/channel.hpp"
#include "ops/convolution.hpp"
#include "ops/matrix.hpp"

namespace caffe::cpu {
namespace {

using dnnl::memory;
using Geometry = ops::ConvolutionGeometry;
using Tag = memory::format_tag;

constexpr auto kFloat = memory::data_type::f32;
constexpr std::size_t kMaxCachedPrimitives = 1024;  // bounds memory when input sizes vary

enum class Pass { kForward, kForwardWithBias, kTransposed, kWeightGradient };

memory::desc describe(const ImageView& v) {
  return {{v.images, v.channels, v.rows, v.columns},
          kFloat,
          v.layout == Layout::kNchw ? Tag::nchw : Tag::nhwc};
}

memory::desc describe_weights(const Geometry& g, bool as_stored) {
  memory::dims sizes{g.group_outputs(), g.group_inputs(), g.rows.kernel, g.columns.kernel};
  if (g.groups > 1) sizes.insert(sizes.begin(), g.groups);
  const Tag stored = g.groups > 1 ? Tag::goihw : Tag::oihw;
  return {sizes, kFloat, as_stored ? stored : Tag::any};
}

struct Prepared {
  dnnl::primitive convolution;
  dnnl::reorder reorder;  ///< stored weights to `weights`, or `weights` onto the stored gradient
  memory::desc weights, scratchpad;
};

class OneDnn {
 public:
  OneDnn(Device& device, Workers& workers) : device_(device), workers_(workers) {}

  void run(const ops::Convolve& op) {
    const Geometry& g = op.geometry;
    const Prepared& p = prepare(g, op.bias != nullptr ? Pass::kForwardWithBias : Pass::kForward);
    Arguments arguments{{DNNL_ARG_SRC, wrap(describe(g.x()), op.x)},
                        {DNNL_ARG_WEIGHTS, reordered(p, g, op.weights)},
                        {DNNL_ARG_DST, wrap(describe(g.y()), op.y)}};
    if (op.bias != nullptr) arguments[DNNL_ARG_BIAS] = wrap({{g.outputs}, kFloat, Tag::x}, op.bias);
    execute(p, std::move(arguments));
  }

  void run(const ops::ConvolveTransposed& op) {
    const Geometry& g = op.geometry;
    const Prepared& p = prepare(g, Pass::kTransposed);
    execute(p, {{DNNL_ARG_DIFF_DST, wrap(describe(g.y()), op.y)},
                {DNNL_ARG_WEIGHTS, reordered(p, g, op.weights)},
                {DNNL_ARG_DIFF_SRC, wrap(describe(g.x()), op.x)}});
    if (op.bias == nullptr) return;
    device_.run(ops::ChannelAffine{
        .view = g.x().around_channels(), .x = op.x, .affine = {.shift = op.bias}, .y = op.x});
  }

  void run(const ops::ConvolutionWeightGradient& op) {
    const Geometry& g = op.geometry;
    const Prepared& p = prepare(g, Pass::kWeightGradient);
    memory fresh = temporary(p.weights);
    execute(p, {{DNNL_ARG_SRC, wrap(describe(g.x()), op.x)},
                {DNNL_ARG_DIFF_DST, wrap(describe(g.y()), op.dy)},
                {DNNL_ARG_DIFF_WEIGHTS, fresh}});
    memory total = wrap(describe_weights(g, true), op.gradient);
    p.reorder.execute(stream_, fresh, total);
    stream_.wait();
  }

  static void run(const ops::MatrixProduct& op) {
    const dnnl::status status = dnnl::sgemm(
        op.a.transposed ? 'T' : 'N', op.b.transposed ? 'T' : 'N', op.rows, op.columns, op.depth, 1,
        op.a.values, op.a.transposed ? op.rows : op.depth, op.b.values,
        op.b.transposed ? op.depth : op.columns, op.accumulate ? 1 : 0, op.c, op.columns);
    if (status != dnnl::status::success) fail("oneDNN could not multiply two matrices");
  }

 private:
  using Arguments = std::unordered_map<int, memory>;

  memory wrap(const memory::desc& layout, const void* address) const {
    return {layout, engine_, const_cast<void*>(address)};
  }

  memory temporary(const memory::desc& layout) const {
    return wrap(layout, workers_.scratch().take<std::byte>(static_cast<Index>(layout.get_size())));
  }

  memory reordered(const Prepared& p, const Geometry& g, const float* weights) {
    memory stored = wrap(describe_weights(g, true), weights);
    memory preferred = temporary(p.weights);
    p.reorder.execute(stream_, stored, preferred);
    return preferred;
  }

  void execute(const Prepared& p, Arguments arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = temporary(p.scratchpad);
    p.convolution.execute(stream_, arguments);
    stream_.wait();
  }

  // The one place where versions 2 and 3 differ. `head` is what precedes the window's settings;
  // `hint` is the forward pass, which a backward pass must name.
  template <class Primitive, class... Head, class... Hint>
  typename Primitive::primitive_desc choose(const Geometry& g, const std::tuple<Head...>& head,
                                            const Hint&... hint) const {
    const memory::dims strides{g.rows.stride, g.columns.stride};
    const memory::dims gaps{g.rows.dilation - 1, g.columns.dilation - 1};
    const memory::dims pads{g.rows.pad, g.columns.pad};
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const auto construct = [&](const Head&... first) -> typename Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
      return {engine_, first..., strides, gaps, pads, pads, hint..., attributes};
#else
      return {typename Primitive::desc(first..., strides, gaps, pads, pads), attributes, engine_,
              hint...};
#endif
    };
    return std::apply(construct, head);
  }

  Prepared create(const Geometry& g, Pass pass) const {
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;
    const memory::desc x = describe(g.x());
    const memory::desc y = describe(g.y());
    const memory::desc any = describe_weights(g, false);
    const memory::desc stored = describe_weights(g, true);
    const memory::desc bias =
        pass == Pass::kForwardWithBias ? memory::desc({g.outputs}, kFloat, Tag::x) : memory::desc();
    const auto reorder = [&](const memory::desc& from, const memory::desc& to,
                             const dnnl::primitive_attr& attributes = {}) {
      return dnnl::reorder(dnnl::reorder::primitive_desc(engine_, from, engine_, to, attributes));
    };
    const auto reading_weights = [&](const auto& chosen) -> Prepared {
      return {dnnl::primitive(chosen), reorder(stored, chosen.weights_desc()),
              chosen.weights_desc(), chosen.scratchpad_desc()};
    };

    const auto forward = choose<dnnl::convolution_forward>(
        g, std::tuple(dnnl::prop_kind::forward_training, kDirect, x, any, bias, y));
    if (pass == Pass::kForward || pass == Pass::kForwardWithBias) return reading_weights(forward);
    const auto backward = std::tuple(kDirect, x, any, y);
    if (pass == Pass::kTransposed) {
      return reading_weights(choose<dnnl::convolution_backward_data>(g, backward, forward));
    }
    const auto chosen = choose<dnnl::convolution_backward_weights>(g, backward, forward);
    dnnl::post_ops sum;
    sum.append_sum();
    dnnl::primitive_attr adding;
    adding.set_post_ops(sum);
    return {dnnl::primitive(chosen), reorder(chosen.diff_weights_desc(), stored, adding),
            chosen.diff_weights_desc(), chosen.scratchpad_desc()};
  }

  const Prepared& prepare(const Geometry& g, Pass pass) {
    return cache_.get_or_create({g.key(), pass}, [&] { return create(g, pass); });
  }

  using Key = std::pair<Geometry::Key, Pass>;

  Device& device_;
  Workers& workers_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  LruCache<Key, Prepared> cache_{kMaxCachedPrimitives};
};

template <class Op>
void offer_library(Device& device, Workers& workers, const std::shared_ptr<OneDnn>& library) {
  device.prefer<Op>([&workers, library](const Op& op) {
    workers.scratch().clear();
    omp_set_num_threads(workers.threads());  // oneDNN takes its thread count from this
    try {
      library->run(op);
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_unimplemented) return false;
      if (error.status == dnnl_out_of_memory) fail("out of memory in oneDNN: ", error.what());
      fail("oneDNN failed with status ", static_cast<int>(error.status), ": ", error.what(),
           "; -avoid_kernels onednn disables it");
    }
    return true;
  });
}

}  // namespace

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return concat(version.major, ".", version.minor, ".", version.patch);
}

void install_onednn(Device& device, Workers& workers) {
  const auto library = std::make_shared<OneDnn>(device, workers);
  offer_library<ops::Convolve>(device, workers, library);
  offer_library<ops::ConvolveTransposed>(device, workers, library);
  offer_library<ops::ConvolutionWeightGradient>(device, workers, library);
  offer_library<ops::MatrixProduct>(device, workers, library);
}

}  // namespace caffe::cpu
