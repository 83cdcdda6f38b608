// The matrices of Winograd's F(m, r), built at compile time by the Toom-Cook construction:
// evaluate at m + r - 2 points and at infinity, multiply, and interpolate. For r taps g and
// m + r - 1 inputs d, the m outputs are  A' ((G g) . (B' d)),  where ' transposes and . is
// elementwise.
#pragma once

#include <array>

namespace caffe::cpu::winograd {

/// The points for sides of 2 to 8 inputs are these with either sign, and 0 if the side is even.
/// They came from a search for the least growth of rounding errors, which for 3 taps and sides of
/// 4 to 8 is 1.2, 1.8, 2.7, 4.3 and 6.8 times.
constexpr std::array<std::array<double, 3>, 7> kPositivePoints = {
    {{}, {1}, {1}, {0.375, 1.25}, {0.6875, 1.5}, {0.375, 0.875, 1.625}, {0.5, 1, 2}}};

constexpr int pairs_of(int side) { return (side - 1) / 2; }

constexpr double point(int side, int j) {
  return j < 2 * pairs_of(side) ? kPositivePoints[side - 2][j / 2] * (j % 2 == 0 ? 1 : -1) : 0;
}

/// The rows for p and -p differ only in the signs of every other entry. So they are stored as half
/// their sum and half their difference, which are half zeros, and a butterfly puts them together.
template <int kRowCount, int kColumnCount, bool kButterflyFirst = false>
struct Matrix {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kPairsBefore = kButterflyFirst ? pairs_of(kColumns) : 0;
  static constexpr int kPairsAfter = kButterflyFirst ? 0 : pairs_of(kRows);
  double at[kRowCount][kColumnCount] = {};

  constexpr Matrix factored() const {
    Matrix result = *this;
    for (int i = 0; i < 2 * kPairsAfter; i += 2) {
      for (int j = 0; j < kColumns; ++j) {
        result.at[i][j] = (at[i][j] + at[i + 1][j]) / 2;
        result.at[i + 1][j] = (at[i][j] - at[i + 1][j]) / 2;
      }
    }
    return result;
  }

  constexpr Matrix<kColumns, kRows, true> transposed() const {
    Matrix<kColumns, kRows, true> result;
    for (int i = 0; i < kRows * kColumns; ++i) {
      result.at[i % kColumns][i / kColumns] = at[i / kColumns][i % kColumns];
    }
    return result;
  }
};

/// Row j holds the powers of point j; the last row, for infinity, picks the leading coefficient.
/// With `normalized`, rows are divided by the denominators of Lagrange's polynomials.
template <int kSide, int kColumns>
constexpr Matrix<kSide, kColumns> evaluation(bool normalized) {
  Matrix<kSide, kColumns> result;
  for (int j = 0; j < kSide - 1; ++j) {
    double denominator = 1;
    for (int other = 0; normalized && other < kSide - 1; ++other) {
      if (other != j) denominator *= point(kSide, j) - point(kSide, other);
    }
    double power = 1;
    for (double& entry : result.at[j]) {
      entry = power / denominator;
      power *= point(kSide, j);
    }
  }
  result.at[kSide - 1][kColumns - 1] = 1;
  return result.factored();
}

/// Row j holds the coefficients of the product of (x - p) over all finite points p but point j.
template <int kSide>
constexpr Matrix<kSide, kSide> interpolation() {
  Matrix<kSide, kSide> result;
  for (int j = 0; j < kSide; ++j) {
    auto& polynomial = result.at[j];
    polynomial[0] = 1;
    for (int other = 0; other < kSide - 1; ++other) {
      if (other == j) continue;
      for (int i = kSide - 1; i >= 0; --i) {
        polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - point(kSide, other) * polynomial[i];
      }
    }
  }
  return result.factored();
}

template <int kSide>
constexpr auto kInterpolation = interpolation<kSide>();

template <int kTile, int kTaps>
struct Matrices {
  static constexpr int kSide = kTile + kTaps - 1;
  static constexpr auto& kInput = kInterpolation<kSide>;                    // B'
  static constexpr auto kFilter = evaluation<kSide, kTaps>(true);           // G
  static constexpr auto kOutputGradient = evaluation<kSide, kTile>(false);  // A
  static constexpr auto kOutput = kOutputGradient.transposed();             // A'
  static constexpr auto kFilterGradient = kFilter.transposed();             // G'
};

}  // namespace caffe::cpu::winograd
