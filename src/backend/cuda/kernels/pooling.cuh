// Pooling. A winner that only the backward pass reads is a byte: the number of its tap.
#pragma once

#include "backend/cuda/kernels/channel_sums.cuh"
#include "backend/cuda/kernels/windows.cuh"

namespace caffe::cuda {

constexpr int kNoTap = 255;

CAFFE_HOST_DEVICE inline bool has_byte_winners(const ops::PoolingGeometry& g) {
  return g.private_winners && g.rows.kernel * g.columns.kernel < kNoTap;
}

/// The winners of a packet's channels, as bytes or as the numbers of cells.
template <int kWidth>
struct Winners {
  using Bytes = Packed<std::uint8_t, kWidth>;
  static constexpr int kCellsAtOnce = min(kWidth, 4);
  using Cells = Packed<std::int32_t, kCellsAtOnce>;

  CAFFE_DEVICE void write(std::int32_t* to, int i, bool as_bytes) const {
    if (as_bytes) {
      Bytes bytes;
      CAFFE_UNROLL
      for (int l = 0; l < kWidth; ++l) bytes.values[l] = static_cast<std::uint8_t>(of[l]);
      return store(reinterpret_cast<Bytes*>(reinterpret_cast<char*>(to) + i), bytes);
    }
    CAFFE_UNROLL
    for (int first = 0; first < kWidth; first += kCellsAtOnce) {
      Cells cells;
      CAFFE_UNROLL
      for (int l = 0; l < kCellsAtOnce; ++l) cells.values[l] = of[first + l];
      store(reinterpret_cast<Cells*>(to + i + first), cells);
    }
  }

  CAFFE_DEVICE void read(const std::int32_t* from, int i, bool as_bytes) {
    if (as_bytes) {
      const Bytes bytes =
          load(reinterpret_cast<const Bytes*>(reinterpret_cast<const char*>(from) + i));
      CAFFE_UNROLL
      for (int l = 0; l < kWidth; ++l) of[l] = bytes.values[l];
      return;
    }
    CAFFE_UNROLL
    for (int first = 0; first < kWidth; first += kCellsAtOnce) {
      const Cells cells = load(reinterpret_cast<const Cells*>(from + i + first));
      CAFFE_UNROLL
      for (int l = 0; l < kCellsAtOnce; ++l) of[first + l] = cells.values[l];
    }
  }

  int of[kWidth];
};

template <class Form>
struct MaxPooling : Kernel<ops::MaxPool, WindowGrid> {
  CAFFE_DEVICE void pool(const Op& local, const Pixel32& p) const {
    const bool bytes = has_byte_winners(local.geometry);
    float best[Form::kWidth] = {};
    Winners<Form::kWidth> winners;
    for (int& winner : winners.of) winner = -1;
    bool first = true;
    grid.for_sources(p, [&](const Walk& row, const Walk& column) {
      const auto packet = Form::read(local.x, grid.source_offset(p, row.source, column.source));
      const int here = bytes ? row.tap * grid.columns.kernel + column.tap
                             : row.source * grid.columns.sources + column.source;
      CAFFE_UNROLL
      for (int l = 0; l < Form::kWidth; ++l) {
        if (!first && !(Form::at(packet, l) > best[l])) continue;
        best[l] = Form::at(packet, l);
        winners.of[l] = here;
      }
      first = false;
    });
    Form::write(local.y, grid.target_offset(p), best);
    if (local.winner != nullptr) winners.write(local.winner, grid.target_offset(p), bytes);
  }
};

template <class Form>
struct MaxPoolingBackward : Kernel<ops::MaxPoolBackward, WindowGrid> {
  CAFFE_DEVICE void pool(const Op& local, const Pixel32& p) const {
    const bool bytes = has_byte_winners(local.geometry);
    float sums[Form::kWidth] = {};
    grid.for_sources(p, [&](const Walk& row, const Walk& column) {
      const int offset = grid.source_offset(p, row.source, column.source);
      const auto packet = Form::read(local.dy, offset);
      Winners<Form::kWidth> winners;
      winners.read(local.winner, offset, bytes);
      const int self = bytes ? row.tap * grid.columns.kernel + column.tap
                             : p.row * grid.columns.targets + p.column;
      CAFFE_UNROLL
      for (int l = 0; l < Form::kWidth; ++l) {
        if (winners.of[l] == self) sums[l] += Form::at(packet, l);
      }
    });
    write_with_tail<Form>(local.dx, grid.target_offset(p), sums, local.tail);
  }
};

/// Either direction of an average.
struct Averaging {
  ConstFloats source;
  Floats target;
  bool sums, counts_padding;
  ops::GradientTail tail;
};

template <class Form>
struct AveragePooling : Kernel<Averaging, WindowGrid> {
  // PoolingGeometry::length, in 32 bits.
  static CAFFE_DEVICE int length(const Slide& s, int target, int source, bool counts_padding) {
    const bool back = s.transposed != 0;
    const int margin = counts_padding ? s.pad : 0;
    const int start = (back ? source : target) * s.stride - s.pad;
    const int end = min(start + s.kernel, (back ? int{s.targets} : s.sources) + margin);
    return max(1, end - max(start, -margin));
  }

  CAFFE_DEVICE void pool(const Op& local, const Pixel32& p) const {
    float sums[Form::kWidth] = {};
    grid.for_sources(p, [&](const Walk& row, const Walk& column) {
      const auto packet =
          Form::read(local.source, grid.source_offset(p, row.source, column.source));
      const int area = length(grid.rows, p.row, row.source, local.counts_padding) *
                       length(grid.columns, p.column, column.source, local.counts_padding);
      const float weight = local.sums ? 1 : reciprocal(static_cast<float>(area));
      CAFFE_UNROLL
      for (int l = 0; l < Form::kWidth; ++l) sums[l] += weight * Form::at(packet, l);
    });
    write_with_tail<Form>(local.target, grid.target_offset(p), sums, local.tail);
  }
};

template <template <class> class Pooling, class Form>
struct Pool : Pooling<Form> {
  CAFFE_DEVICE void operator()() const {
    const int thread = block_index() * this->kThreads + thread_index();
    if (thread >= this->grid.threads) return;
    const auto local = *this->op;
    this->pool(local, this->grid.pixel(thread, Form::kWidth));
  }
};

/// `small` is the pooled side, or its gradient. Both directions accept the same geometries, so they
/// agree about the form of the winners.
template <template <class> class Pooling, class Op>
bool run_pooling(Queue& queue, const Op& op, const ops::PoolingGeometry& g, bool backward,
                 ConstFloats large, ConstFloats small, const std::int32_t* winners,
                 const ops::GradientTail& tail) {
  if (!WindowGrid::suits(g)) return false;
  const auto* winner_words = reinterpret_cast<const float*>(winners);
  Effects effects;
  if (backward) {
    reading(effects, tail, g.x().count()).writes(large, g.x().count());
    effects.reads(small, g.y().count()).reads(winner_words, g.y().count());
  } else {
    effects.reads(large, g.x().count())
        .writes(small, g.y().count())
        .writes(winner_words, g.y().count());
  }
  const Index run = all_are(false, 4, {winner_words}) ? g.channels : 1;
  return with_form(run, {large, small, tail.addend, tail.sign}, [&](auto form) {
    using K = Pool<Pooling, decltype(form)>;
    const WindowGrid grid(g, backward, form.kWidth);
    enqueue<K>(queue, op, grid, divide_up(grid.threads, K::kThreads), effects);
    return true;
  });
}

inline bool is_global_and_large(const ops::PoolingGeometry& g) {
  const auto covers = [](const ops::Window& w) {
    return w.output == 1 && w.kernel - w.pad >= w.input;
  };
  return g.layout == Layout::kChannelsLast && covers(g.rows) && covers(g.columns) &&
         g.rows.input * g.columns.input >= kWarp;
}

inline void install_pooling(Device& device, Queue& queue) {
  device.prefer<ops::MaxPool>([&queue](const ops::MaxPool& op) {
    return run_pooling<MaxPooling>(queue, op, op.geometry, false, op.x, op.y, op.winner, {});
  });
  device.prefer<ops::MaxPoolBackward>([&queue](const ops::MaxPoolBackward& op) {
    return run_pooling<MaxPoolingBackward>(queue, op, op.geometry, true, op.dx, op.dy, op.winner,
                                           op.tail);
  });
  device.prefer<ops::AveragePool>([&queue](const ops::AveragePool& op) {
    if (is_global_and_large(op.geometry)) return run_sums<AverageRule>(queue, op);
    const Averaging averaging{op.x, op.y, op.geometry.sums, op.geometry.counts_padding, {}};
    return run_pooling<AveragePooling>(queue, averaging, op.geometry, false, op.x, op.y, nullptr,
                                       {});
  });
  device.prefer<ops::AveragePoolBackward>([&queue](const ops::AveragePoolBackward& op) {
    const Averaging averaging{op.dy, op.dx, op.geometry.sums, op.geometry.counts_padding, op.tail};
    return run_pooling<AveragePooling>(queue, averaging, op.geometry, true, op.dx, op.dy, nullptr,
                                       op.tail);
  });
}

}  // namespace caffe::cuda
