// Runs the reference kernel of every operation on the CPU's threads.
#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/solo.hpp"
#include "ops/all.hpp"

namespace caffe::cpu {
namespace {

// Reductions are split at fixed indices, so their results do not depend on the thread count.
constexpr Index kTermsPerTask = 8192;

template <class Op>
Index grain_of(const Op& op, Index threads) {
  if (std::is_base_of_v<ops::CoarseGrained, Op>) return 1;
  // An elementwise call is known to be cheap; any other may hide a loop.
  if (std::is_base_of_v<ops::Elementwise<Op>, Op>) return 16384;
  return std::clamp<Index>(op.size() / (8 * threads), 256, 16384);
}

template <class Op>
void map(const Op& op, const Workers& workers) {
  workers.for_ranges(op.size(), grain_of(op, workers.threads()), [&op](Index begin, Index end) {
    const Op local = op;  // cannot alias the output, so its fields stay in registers
    for (Index i = begin; i < end; ++i) local(i);
  });
}

template <class Op>
void reduce(const Op& op, Workers& workers) {
  using Total = typename Op::Total;
  const auto pieces = max<Index>(1, divide_up(op.length(), kTermsPerTask));
  const auto sum_piece = [&op](Index segment, Index piece) {
    Total total{};
    const Index end = min(op.length(), (piece + 1) * kTermsPerTask);
    for (Index i = piece * kTermsPerTask; i < end; ++i) total += op.term(segment, i);
    return total;
  };
  workers.scratch().clear();
  auto* partial = workers.scratch().take<Total>(op.segments() * pieces);
  workers.for_each(op.segments() * pieces, [&](Index task, int /*thread*/) {
    partial[task] = sum_piece(task / pieces, task % pieces);
  });
  for (Index segment = 0; segment < op.segments(); ++segment) {
    Total total{};
    for (Index piece = 0; piece < pieces; ++piece) total += partial[segment * pieces + piece];
    op.finish(segment, total);
  }
}

template <class Op>
void install_one(Device& device, Workers& workers) {
  device.install<Op>([&](const Op& op) {
    if constexpr (std::is_base_of_v<ops::Composite, Op>) {
      op.expand(device);
    } else if constexpr (std::is_base_of_v<ops::Teamwork, Op>) {
      workers.for_each(op.size(), [&op](Index i, int /*thread*/) {
        const Op local = op;
        const Solo team;
        local(i, team);
      });
    } else if constexpr (requires { typename Op::Total; }) {
      reduce(op, workers);
    } else {
      map(op, workers);
    }
  });
}

template <class... Ops>
void install_all(Device& device, Workers& workers, ops::OpList<Ops...> /*list*/) {
  (install_one<Ops>(device, workers), ...);
}

}  // namespace

void install_reference_kernels(Device& device, Workers& workers) {
  install_all(device, workers, ops::AllOps{});
}

}  // namespace caffe::cpu
