#include "backend/cpu/winograd/tile_transforms.hpp"

#include <algorithm>

#include "backend/cpu/gemm_microkernel.hpp"

namespace caffe::cpu::winograd {

TileLayout::TileLayout(Scratch& scratch, const Tiling& tiling, Index rows, Index pixel_channels,
                       Phases cell)
    : phases(cell),
      channels(pixel_channels),
      row_phase_stride(round_up(cell.columns * channels, gemm_microkernel().lanes)),
      row_stride(cell.count() * channels % 128 == 0
                     ? conflict_free_stride(cell.rows * row_phase_stride)
                     : cell.rows * row_phase_stride),
      point_stride(conflict_free_stride(rows * row_stride)),
      floats(tiling.points() * point_stride),
      row_offsets(multiples(scratch, rows, row_stride)) {}

StripTransform::StripTransform(Scratch& scratch, const Tiling& tiling, const ImageView& view,
                               Margin margin, const TileLayout& layout, int threads)
    : tiling_(tiling),
      view_(view),
      margin_(margin),
      layout_(layout),
      cell_width_(layout.phases.columns * view.channels),
      pitch_(conflict_free_stride((tiling.strip_columns() + tiling.columns.reach()) * cell_width_)),
      halves_(scratch, threads, tiling.rows.side() * pitch_),
      tile_offsets_(scratch.tabulate(
          tiling.strip_tiles(), [&](Index i) { return tiling.columns.start(i) * cell_width_; })) {}

ToWinogradDomain::ToWinogradDomain(Scratch& scratch, const Tiling& tiling,
                                   LineTransform LineTransforms::*which, const float* image,
                                   const ImageView& view, Margin margin, const TileLayout& layout,
                                   int threads, const ops::Prologue& prologue)
    : StripTransform(scratch, tiling, view, margin, layout, threads),
      down_(tiling.rows.transforms().*which),
      across_(tiling.columns.transforms().*which),
      image_(image),
      zeros_(scratch.repeated(0, pitch_)),
      load_(prologue, view.channels, scratch),
      loaded_(scratch, load_.copies() ? 0 : threads, down_.inputs * pitch_) {}

void ToWinogradDomain::operator()(Index strip, float* first_row, int thread) const {
  const Strip at = tiling_.strip(strip);
  for (Index phase = 0; phase < layout_.phases.rows; ++phase)
    transform_phase(at, phase, first_row + phase * layout_.row_phase_stride, thread);
}

void ToWinogradDomain::transform_phase(const Strip& at, Index phase, float* first_row,
                                       int thread) const {
  const Index channels = view_.channels;
  const Index step = tiling_.columns.dilation * cell_width_;
  float* half = halves_[thread];

  // In floats along the strip: the image lies from `begin` to `end`, and zeros around it.
  const Index span = tile_offsets_[at.tiles - 1] + (across_.inputs - 1) * step + cell_width_;
  const Index left = image_column(at) * channels;
  const Index begin = std::clamp<Index>(-left, 0, span);
  const Index end = std::clamp(view_.columns * channels - left, begin, span);
  Lines down{.width = end - begin};
  for (int j = 0; j < down_.inputs; ++j) {
    const Index row = image_row(at, j, phase);
    const bool inside = row >= 0 && row < view_.rows && begin < end;
    down.from[j] = inside ? image_ + view_.offset(at.image, 0, row, 0) + (left + begin) : zeros_;
    if (!inside || load_.copies()) continue;
    float* loaded = loaded_[thread] + j * pitch_;
    load_(down.from[j], channels, loaded, channels, down.width / channels);
    down.from[j] = loaded;
  }
  for (int i = 0; i < down_.outputs; ++i) {
    down.to[i] = half + i * pitch_ + begin;
    std::fill(half + i * pitch_, down.to[i], 0.0F);
    std::fill(half + i * pitch_ + end, half + i * pitch_ + span, 0.0F);
  }
  down_.apply(down);

  Lines across{.width = layout_.row_phase_stride,  // no partial stores
               .count = at.tiles,
               .from_offsets = tile_offsets_,
               .to_offsets = layout_.row_offsets};
  for (int i = 0; i < down_.outputs; ++i) {
    for (int j = 0; j < across_.inputs; ++j) across.from[j] = half + i * pitch_ + j * step;
    for (int j = 0; j < across_.outputs; ++j)
      across.to[j] = first_row + (i * across_.outputs + j) * layout_.point_stride;
    across_.apply(across);
  }
}

FromWinogradDomain::FromWinogradDomain(Scratch& scratch, const Tiling& tiling, const ConvArgs& args,
                                       const TailKernel& tail, const TileLayout& layout,
                                       int threads)
    : StripTransform(scratch, tiling, args.target_view(), Margin::of_target(args), layout, threads),
      down_(tiling.rows.transforms().output),
      across_(tiling.columns.transforms().output),
      image_(args.target),
      placed_(args.placed_view()),
      tail_(tail),
      results_(scratch, threads, down_.outputs * pitch_) {}

void FromWinogradDomain::operator()(Index strip, const float* first_row, Index part,
                                    int thread) const {
  const Strip at = tiling_.strip(strip);
  for (Index phase = 0; phase < layout_.phases.rows; ++phase)
    transform_phase(at, phase, first_row + phase * layout_.row_phase_stride, part, thread);
}

void FromWinogradDomain::transform_phase(const Strip& at, Index phase, const float* first_row,
                                         Index part, int thread) const {
  const Index step = tiling_.columns.dilation * cell_width_;
  float* half = halves_[thread];
  const Index left = image_column(at);
  const auto begin = max<Index>(left, 0);
  const Index pixels = min(left + at.columns * layout_.phases.columns, view_.columns) - begin;

  Lines across{.width = cell_width_,
               .count = at.tiles,
               .from_offsets = layout_.row_offsets,
               .to_offsets = tile_offsets_};
  Lines down{.width = pixels * view_.channels};
  for (int i = 0; i < down_.inputs; ++i) {
    for (int j = 0; j < across_.inputs; ++j)
      across.from[j] = first_row + (i * across_.inputs + j) * layout_.point_stride;
    for (int j = 0; j < across_.outputs; ++j) across.to[j] = half + i * pitch_ + j * step;
    across_.apply(across);
    down.from[i] = half + i * pitch_ + (begin - left) * view_.channels;
  }
  float* places[kLargestSide] = {};  // null outside the image
  for (int i = 0; i < down_.outputs; ++i) {
    const Index row = image_row(at, i, phase);
    if (row >= 0 && row < view_.rows) places[i] = image_ + placed_.offset(at.image, 0, row, begin);
    down.to[i] =
        places[i] != nullptr && tail_.is_plain() ? places[i] : results_[thread] + i * pitch_;
  }
  down_.apply(down);
  for (int i = 0; i < down_.outputs; ++i) {
    if (places[i] == nullptr) continue;
    if (!tail_.is_plain()) tail_.store(down.to[i], places[i], pixels);
    tail_.gather(part, places[i], pixels);
  }
}

}  // namespace caffe::cpu::winograd
