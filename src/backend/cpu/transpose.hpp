// Transposition in squares of 4x4, with the compiler's own 128-bit vectors, which every target has.
#pragma once

#include <array>
#include <cstring>

#include "core/host_device.hpp"

namespace caffe::cpu {

using Quad = float __attribute__((vector_size(16)));

inline Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}

template <bool kAdd>
void store_quad(Quad quad, float* to) {
  if (kAdd) quad += load_quad(to);
  std::memcpy(to, &quad, sizeof(quad));
}

/// to[j][i] = from[i][j], or with kAdd, plus what was there.
template <bool kAdd>
void transpose_square(const std::array<const float*, 4>& from, const std::array<float*, 4>& to) {
  const Quad a = load_quad(from[0]);
  const Quad b = load_quad(from[1]);
  const Quad c = load_quad(from[2]);
  const Quad d = load_quad(from[3]);
  const Quad low_ab = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Quad low_cd = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Quad high_ab = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Quad high_cd = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  store_quad<kAdd>(__builtin_shufflevector(low_ab, low_cd, 0, 1, 4, 5), to[0]);
  store_quad<kAdd>(__builtin_shufflevector(low_ab, low_cd, 2, 3, 6, 7), to[1]);
  store_quad<kAdd>(__builtin_shufflevector(high_ab, high_cd, 0, 1, 4, 5), to[2]);
  store_quad<kAdd>(__builtin_shufflevector(high_ab, high_cd, 2, 3, 6, 7), to[3]);
}

/// to(j)[i] = from(i)[j], or with kAdd, plus what was there. The two functions give the rows.
template <bool kAdd = false, class From, class To>
void transpose(Index rows, Index columns, const From& from, const To& to) {
  const auto move = [](float value, float& cell) { cell = kAdd ? cell + value : value; };
  const Index whole_columns = columns / 4 * 4;
  Index i = 0;
  for (; i + 4 <= rows; i += 4) {
    const std::array<const float*, 4> in{from(i), from(i + 1), from(i + 2), from(i + 3)};
    for (Index j = 0; j < whole_columns; j += 4) {
      transpose_square<kAdd>({in[0] + j, in[1] + j, in[2] + j, in[3] + j},
                             {to(j) + i, to(j + 1) + i, to(j + 2) + i, to(j + 3) + i});
    }
    for (Index j = whole_columns; j < columns; ++j)
      store_quad<kAdd>(Quad{in[0][j], in[1][j], in[2][j], in[3][j]}, to(j) + i);
  }
  for (; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) move(from(i)[j], to(j)[i]);
  }
}

inline void interleave_two(const float* first, const float* second, Index count, float* to) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    to[2 * i] = first[i];
    to[2 * i + 1] = second[i];
  }
}

/// Interleaves three planes, such as the colours of an image.
inline void interleave_three(const float* planes, Index plane_stride, Index count, float* to) {
  const std::array from{planes, planes + plane_stride, planes + 2 * plane_stride};
  Index i = 0;
  for (; i + 4 < count; i += 4, to += 12) {  // each fourth value is overwritten by the next pixel
    transpose_square<false>({from[0] + i, from[1] + i, from[2] + i, from[2] + i},
                            {to, to + 3, to + 6, to + 9});
  }
  for (; i < count; ++i) {
    for (const float* plane : from) *to++ = plane[i];
  }
}

/// The rows of a plain matrix, for `transpose`.
template <class T>
auto rows_of(T* matrix, Index stride) {
  return [matrix, stride](Index row) { return matrix + row * stride; };
}

}  // namespace caffe::cpu
