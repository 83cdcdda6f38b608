#include "backend/cpu/direct/bands.hpp"

#include <algorithm>
#include <numeric>

namespace caffe::cpu::direct {
namespace {

// The microkernel's tiles have 6 or 8 rows.
constexpr Index kWholeTiles = 24;

// Pixels that are a multiple of this apart fall into few sets of the cache.
constexpr Index kConflictingPitch = 64;

bool is_plain(const ops::Window& w) { return w.kernel == 1 && w.stride == 1 && w.pad == 0; }

}  // namespace

bool is_ordinary(const ops::ConvolutionGeometry& g) {
  const auto ordinary = [](const ops::Window& w) {
    return w.stride <= max<Index>(32, w.kernel) &&
           max(w.pad, w.extent()) <= max<Index>(256, 2 * w.input);
  };
  return ordinary(g.rows) && ordinary(g.columns);
}

ops::ConvolutionGeometry flattened(ops::ConvolutionGeometry g) {
  if (!is_plain(g.rows) || !is_plain(g.columns)) return g;
  g.rows.input = g.rows.output = g.images * g.rows.input * g.columns.input;
  g.images = g.columns.input = g.columns.output = 1;
  return g;
}

AxisMapping::AxisMapping(const ops::Window& w, bool backwards)
    : window(w),
      transposed(backwards),
      phases(backwards ? w.stride : 1),
      skip(!backwards && w.kernel == 1 && w.pad == 0 ? w.stride : 1),
      source_step(backwards ? 1 : w.stride / skip),
      cells(backwards ? w.output : divide_up(w.input, skip)),
      targets(backwards ? w.input : w.output),
      lowest(backwards ? -(max<Index>(w.extent() - 1 - w.pad, 0) / w.stride) : -w.pad),
      highest(backwards ? (w.pad + w.stride - 1) / w.stride : w.extent() - 1 - w.pad) {}

AxisMapping::Taps AxisMapping::taps(Index phase) const {
  if (!transposed) return {window.kernel, 0, 1, 0, window.dilation};
  const Index step = phases / std::gcd(phases, window.dilation);
  for (Index first = 0; first < min(step, window.kernel); ++first) {
    const Index shifted = phase + window.pad - first * window.dilation;
    if (shifted % phases != 0) continue;
    return {divide_up(window.kernel - first, step), first, step, shifted / phases - lowest,
            -step * window.dilation / phases};
  }
  return {};
}

Bands::Bands(const ops::ConvolutionGeometry& g, bool transposed, const ops::Prologue& prologue,
             const Wishes& wishes, Scratch& scratch)
    : view(transposed ? g.y() : g.x()),
      rows(g.rows, transposed),
      columns(g.columns, transposed),
      load_(prologue, view.channels, scratch),
      in_place_(!wishes.copied && load_.copies() && !rows.is_padded() && !columns.is_padded()) {
  const Index pixels = view.images * rows.steps() * columns.steps();
  const Index bands = round_up(divide_up(pixels, wishes.pixels), wishes.multiple);
  images_ = max<Index>(1, view.images / bands);
  height_ = divide_up(rows.steps(), divide_up(bands, view.images));
  if (columns.steps() == 1 && height_ > 2 * kWholeTiles)
    height_ = min(rows.steps(), round_up(height_, bands > 16 * wishes.multiple ? kWholeTiles : 6));
  per_image_ = divide_up(rows.steps(), height_);
  if (in_place_) {
    pitch_ = columns.skip * view.channels;
    line_ = rows.skip * view.columns * view.channels;
    plane_ = view.rows * view.columns * view.channels;
  } else {
    const bool conflicts = view.channels % kConflictingPitch == 0;
    pitch_ = conflicts ? conflict_free_stride(view.channels) : view.channels;
    line_ = columns.span(columns.steps()) * pitch_;
    plane_ = rows.span(height_) * line_;
  }
}

const float* Bands::fetch(const float* source, const Band& band, float* buffer) const {
  const Index top = band.first_step * rows.source_step + rows.lowest;
  const auto row_at = [&](Index image, Index row) {
    return source + view.offset(band.image + image, 0, row * rows.skip, 0);
  };
  if (in_place_) return row_at(0, top);
  const Index lines = rows.span(height(band));
  if (view.columns == 1 && band.images == 1 && !rows.is_padded() && !columns.is_padded()) {
    load_(row_at(0, top), rows.skip * view.channels, buffer, pitch_, lines);
    return buffer;
  }
  const Index left = min(line_, -columns.lowest * pitch_);
  const Index inside = min((line_ - left) / pitch_, columns.cells);
  for (Index image = 0; image < band.images; ++image) {
    float* padded = buffer + image * plane_;
    for (Index row = top; row < top + lines; ++row, padded += line_) {
      if (row < 0 || row >= rows.cells) {
        std::fill_n(padded, line_, 0.0F);
        continue;
      }
      std::fill_n(padded, left, 0.0F);
      load_(row_at(image, row), columns.skip * view.channels, padded + left, pitch_, inside);
      std::fill(padded + left + inside * pitch_, padded + line_, 0.0F);
    }
  }
  return buffer;
}

void Bands::prefetch(const float* source, Index number, Prefetcher& prefetcher) const {
  if (number >= count() || rows.skip > 1) return;
  const Band band = (*this)[number];
  const Index top = band.first_step * rows.source_step + rows.lowest;
  // The band before has read the rows that the two share.
  const Index first = band.first_step == 0 ? 0 : top + rows.span(1) - rows.source_step;
  const auto offset = [&](Index image, Index row) {
    return view.offset(image, 0, std::clamp<Index>(row, 0, view.rows), 0);
  };
  prefetcher.add(source, offset(band.image, first),
                 offset(band.image + band.images - 1, top + rows.span(height(band))));
}

const Index* Bands::tabulate(Scratch& scratch, Index row_phase, Index column_phase, Index image,
                             Index row, Index column) const {
  return scratch.offsets(
      {images_, min(height_, rows.steps(row_phase)), columns.steps(column_phase)},
      {image, row, column});
}

Bands::TapOffsets Bands::tap_offsets(Scratch& scratch, Index channels, Index row_phase,
                                     Index column_phase) const {
  const AxisMapping::Taps down = rows.taps(row_phase);
  const AxisMapping::Taps across = columns.taps(column_phase);
  return {down.first_offset * line_ + across.first_offset * pitch_,
          down.count * across.count * channels,
          scratch.offsets({down.count, across.count, channels},
                          {down.offset_step * line_, across.offset_step * pitch_, 1})};
}

}  // namespace caffe::cpu::direct
