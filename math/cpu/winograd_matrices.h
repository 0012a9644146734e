#pragma once

// The matrices of Winograd's convolution, worked out at compile time by Cook and Toom's method.
// A tile of outputs is A^T [(G filter) * (B^T inputs)], along each axis in turn.

#include <array>

namespace paddle::winograd {

/// Outputs along each side of a tile.
constexpr int kTile = 4;

/// Inputs along each side of a tile, and as many points in the transformed domain.
constexpr int pointsFor(int window) { return kTile + window - 1; }

/// Rows are points: 0, then pairs p and -p, then infinity. The rows of a pair differ only in the
/// signs of their odd columns, which halves the work of applying them.
template <int kPoints, int kColumns>
using Matrix = std::array<std::array<double, kColumns>, kPoints>;

/// Points near 1 in size, but not equal to it, keep the rounding error smallest.
constexpr double point(int points, int index) {
  constexpr std::array kOfSix = {0.0, 0.625, 1.5};
  constexpr std::array kOfEight = {0.0, 0.5, 1.0, 2.0};
  const double size = points == 6 ? kOfSix[(index + 1) / 2] : kOfEight[(index + 1) / 2];
  return index % 2 == 0 ? -size : size;
}

/// B^T: row i holds the coefficients of the product of (x - p) over the other finite points.
template <int kPoints>
constexpr Matrix<kPoints, kPoints> inputMatrix() {
  Matrix<kPoints, kPoints> matrix{};
  for (int row = 0; row < kPoints; ++row) {
    auto& coefficients = matrix[row];
    coefficients[0] = 1;
    for (int other = 0; other < kPoints - 1; ++other) {
      for (int power = kPoints - 1; other != row && power >= 0; --power) {
        coefficients[power] =
            (power > 0 ? coefficients[power - 1] : 0) - point(kPoints, other) * coefficients[power];
      }
    }
  }
  return matrix;
}

/// A, with kTile columns: the powers of each point.
template <int kPoints, int kColumns>
constexpr Matrix<kPoints, kColumns> powerMatrix() {
  Matrix<kPoints, kColumns> matrix{};
  for (int row = 0; row < kPoints - 1; ++row) {
    double power = 1;
    for (double& entry : matrix[row]) {
      entry = power;
      power *= point(kPoints, row);
    }
  }
  matrix[kPoints - 1][kColumns - 1] = 1;
  return matrix;
}

/// G: the powers, over Lagrange's denominator for the point.
template <int kPoints, int kWindow>
constexpr Matrix<kPoints, kWindow> filterMatrix() {
  auto matrix = powerMatrix<kPoints, kWindow>();
  for (int row = 0; row < kPoints - 1; ++row) {
    for (int other = 0; other < kPoints - 1; ++other) {
      if (other == row) continue;
      for (double& entry : matrix[row]) entry /= point(kPoints, row) - point(kPoints, other);
    }
  }
  return matrix;
}

}  // namespace paddle::winograd
