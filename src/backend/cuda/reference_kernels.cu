// Runs the reference kernel of every operation on the GPU.
//
// A reduction takes a few launches. First each thread sums every `pieces`-th term of a segment;
// neighbouring threads have neighbouring segments, which for a channels-last tensor are
// neighbouring addresses. Then the partial sums are combined until one is left. The order depends
// only on the sizes, so results repeat.
#include "backend/cuda/reference_kernels.hpp"

#include "backend/cuda/launch.cuh"
#include "ops/all.hpp"

namespace caffe::cuda {
namespace {

constexpr Index kReducingThreads = Index{1} << 18;
constexpr Index kFanIn = 32;

template <class Op>
struct Map {
  const Op* op;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Op local = *op;  // cannot alias the output, so its fields stay in registers
    local(i);
  }
};

template <class Op>
struct SumTerms {
  const Op* op;
  Index segments, pieces;
  typename Op::Total* partial;  ///< [piece][segment]

  CAFFE_HOST_DEVICE void operator()(Index thread) const {
    const Op local = *op;
    const Index segment = thread % segments;
    typename Op::Total total{};
    for (Index i = thread / segments; i < local.length(); i += pieces)
      total += local.term(segment, i);
    partial[thread] = total;
  }
};

// Element i gathers those at i + stride, i + 2 stride, and so on up to `count`.
template <class Total>
struct CombinePartialSums {
  Total* partial;
  Index stride, count;

  CAFFE_HOST_DEVICE Total gather(Index i) const {
    Total total{};
    for (; i < count; i += stride) total += partial[i];
    return total;
  }
  CAFFE_HOST_DEVICE void operator()(Index i) const { partial[i] = gather(i); }
};

template <class Op>
struct Finish {
  const Op* op;
  CombinePartialSums<typename Op::Total> last;
  CAFFE_HOST_DEVICE void operator()(Index segment) const {
    op->finish(segment, last.gather(segment));
  }
};

template <class Op>
void issue_map(void* context, const void* on_host, const void* on_device) {
  launch(static_cast<Context*>(context)->stream(), static_cast<const Op*>(on_host)->size(),
         Map<Op>{static_cast<const Op*>(on_device)});
}

template <class Op>
void issue_reduction(void* owner, const void* on_host, const void* on_device) {
  using Total = typename Op::Total;
  Context& context = *static_cast<Context*>(owner);
  const Op& sizes = *static_cast<const Op*>(on_host);
  const auto* op = static_cast<const Op*>(on_device);
  const Index segments = sizes.segments();
  auto pieces = max<Index>(1, min(kReducingThreads / segments, sizes.length()));
  auto* partial = static_cast<Total*>(
      context.scratch(Context::kPartialSums, segments * pieces * sizeof(Total)));

  launch(context.stream(), segments * pieces, SumTerms<Op>{op, segments, pieces, partial});
  while (pieces > kFanIn) {
    const Index fewer = divide_up(pieces, kFanIn);
    launch(context.stream(), segments * fewer,
           CombinePartialSums<Total>{partial, segments * fewer, segments * pieces});
    pieces = fewer;
  }
  launch(context.stream(), segments, Finish<Op>{op, {partial, segments, segments * pieces}});
}

template <class Op, class = void>
constexpr bool kIsReduction = false;
template <class Op>
constexpr bool kIsReduction<Op, std::void_t<typename Op::Total>> = true;

template <class Op>
void enqueue(Queue& queue, const Op& op) {
  if constexpr (kIsReduction<Op>) {
    queue.push(issue_reduction<Op>, &queue.context(), op, {op.segments(), op.length()});
  } else {
    queue.push(issue_map<Op>, &queue.context(), op, {op.size()});
  }
}

template <class Op>
void install_one(Device& device, Queue& queue) {
  if constexpr (std::is_base_of_v<ops::Composite, Op>) {
    device.install<Op>([&device](const Op& op) { op.expand(device); });
  } else {
    device.install<Op>([&queue](const Op& op) { enqueue(queue, op); });
  }
}

template <class... Ops>
void install_all(Device& device, Queue& queue, ops::OpList<Ops...> /*list*/) {
  (install_one<Ops>(device, queue), ...);
}

}  // namespace

void install_reference_kernels(Device& device, Queue& queue) {
  install_all(device, queue, ops::AllOps{});
}

}  // namespace caffe::cuda
