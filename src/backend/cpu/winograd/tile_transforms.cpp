#include "backend/cpu/winograd/tile_transforms.hpp"

#include <algorithm>

#include "backend/cpu/gemm_microkernel.hpp"

namespace caffe::cpu::winograd {

TileLayout::TileLayout(Scratch& scratch, const Tiling& tiling, Index rows, Index channels)
    : row_stride(channels % 128 == 0 ? conflict_free_stride(channels)
                                     : round_up(channels, gemm_microkernel().lanes)),
      point_stride(conflict_free_stride(rows * row_stride)),
      floats(tiling.points() * point_stride),
      row_offsets(multiples(scratch, rows, row_stride)) {}

StripTransform::StripTransform(Scratch& scratch, const Tiling& tiling, const ImageView& view,
                               const TileLayout& layout, int threads)
    : tiling_(tiling),
      view_(view),
      layout_(layout),
      pitch_(
          conflict_free_stride((tiling.strip_columns() + tiling.columns.reach()) * view.channels)),
      halves_(scratch, threads, tiling.rows.side() * pitch_),
      tile_offsets_(scratch.tabulate(
          tiling.strip_tiles(), [&](Index i) { return tiling.columns.start(i) * view.channels; })) {
}

ToWinogradDomain::ToWinogradDomain(Scratch& scratch, const Tiling& tiling,
                                   LineTransform LineTransforms::*which, const float* image,
                                   const ImageView& view, Margin margin, const TileLayout& layout,
                                   int threads, const ops::Prologue& prologue)
    : StripTransform(scratch, tiling, view, layout, threads),
      down_(tiling.rows.transforms().*which),
      across_(tiling.columns.transforms().*which),
      image_(image),
      margin_(margin),
      zeros_(scratch.repeated(0, pitch_)),
      load_(prologue, view.channels, scratch),
      loaded_(scratch, load_.copies() ? 0 : threads, down_.inputs * pitch_) {}

void ToWinogradDomain::operator()(Index strip, float* first_row, int thread) const {
  const Strip at = tiling_.strip(strip);
  const Index channels = view_.channels;
  const Index step = tiling_.columns.dilation * channels;
  float* half = halves_[thread];

  // In floats along the strip: the image lies from `begin` to `end`, and zeros around it.
  const Index span = tile_offsets_[at.tiles - 1] + (across_.inputs - 1) * step + channels;
  const Index left = (at.column - margin_.left) * channels;
  const Index begin = std::clamp<Index>(-left, 0, span);
  const Index end = std::clamp(view_.columns * channels - left, begin, span);
  Lines down{.width = end - begin};
  for (int j = 0; j < down_.inputs; ++j) {
    const Index row = at.row - margin_.top + j * tiling_.rows.dilation;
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

  Lines across{
      .width = min(layout_.row_stride, round_up(channels, kCacheLineFloats)),  // no partial stores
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
    : StripTransform(scratch, tiling, args.target_view(), layout, threads),
      down_(tiling.rows.transforms().output),
      across_(tiling.columns.transforms().output),
      image_(args.target),
      placed_(args.placed_view()),
      tail_(tail),
      results_(scratch, threads, down_.outputs * pitch_) {}

void FromWinogradDomain::operator()(Index strip, const float* first_row, Index part,
                                    int thread) const {
  const Strip at = tiling_.strip(strip);
  const Index step = tiling_.columns.dilation * view_.channels;
  float* half = halves_[thread];

  Lines across{.width = view_.channels,
               .count = at.tiles,
               .from_offsets = layout_.row_offsets,
               .to_offsets = tile_offsets_};
  Lines down{.width = at.columns * view_.channels};
  for (int i = 0; i < down_.inputs; ++i) {
    for (int j = 0; j < across_.inputs; ++j)
      across.from[j] = first_row + (i * across_.inputs + j) * layout_.point_stride;
    for (int j = 0; j < across_.outputs; ++j) across.to[j] = half + i * pitch_ + j * step;
    across_.apply(across);
    down.from[i] = half + i * pitch_;
  }
  const auto inside =
      min<Index>(down_.outputs, divide_up(view_.rows - at.row, tiling_.rows.dilation));
  const auto place = [&](Index i) {
    return image_ + placed_.offset(at.image, 0, at.row + i * tiling_.rows.dilation, at.column);
  };
  for (int i = 0; i < down_.outputs; ++i)
    down.to[i] = i < inside && tail_.is_plain() ? place(i) : results_[thread] + i * pitch_;
  down_.apply(down);
  for (Index i = 0; i < inside; ++i) {
    if (!tail_.is_plain()) tail_.store(down.to[i], place(i), at.columns);
    tail_.gather(part, place(i), at.columns);
  }
}

}  // namespace caffe::cpu::winograd
