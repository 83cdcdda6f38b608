// Runs the reference kernel of every operation on the GPU.
#include "backend/cuda/kernels.hpp"
#include "backend/cuda/kernels/reduction.cuh"
#include "backend/cuda/kernels/teamwork.cuh"
#include "ops/all.hpp"

namespace caffe::cuda {
namespace {

template <class Op>
struct Map : Kernel<Op, Index> {
  static constexpr int kBlocksToFit = 1;

  CAFFE_DEVICE void operator()() const {
    const Index step = Index{block_count()} * this->kThreads;
    Index i = Index{block_index()} * this->kThreads + thread_index();
    if (i >= this->grid) return;
    const Op local = *this->op;  // cannot alias the output, so its fields stay in registers
    for (; i < this->grid; i += step) local(i);
  }
};

template <class Op, class = void>
constexpr bool kIsReduction = false;
template <class Op>
constexpr bool kIsReduction<Op, std::void_t<typename Op::Total>> = true;

template <class Op>
void run(Device& device, Queue& queue, const Op& op) {
  constexpr Index kMaxBlocks = 8192;  // enough to fill any GPU several times over
  if constexpr (std::is_base_of_v<ops::Composite, Op>) {
    op.expand(device);
  } else if constexpr (std::is_base_of_v<ops::Teamwork, Op>) {
    enqueue<Teams<Op>>(queue, op, 0, op.size(), Effects::unknown());
  } else if constexpr (kIsReduction<Op>) {
    enqueue_reduction(queue, op);
  } else {
    const Index blocks = min(divide_up(op.size(), Map<Op>::kThreads), kMaxBlocks);
    enqueue<Map<Op>>(queue, op, op.size(), blocks, Effects::unknown());
  }
}

template <class... Ops>
void install_all(Device& device, Queue& queue, ops::OpList<Ops...> /*list*/) {
  (device.install<Ops>([&device, &queue](const Ops& op) { run(device, queue, op); }), ...);
}

}  // namespace

std::string unsuitable_architectures() {
  std::string list;
  if (has_code<Map<ops::Relu>>()) return list;
  for (const int each : kArchitectures)
    list += (list.empty() ? "" : ", ") + std::to_string(each / 100) + "." +
            std::to_string(each / 10 % 10);
  return list;
}

void install_reference_kernels(Device& device, Queue& queue) {
  install_all(device, queue, ops::AllOps{});
}

}  // namespace caffe::cuda
