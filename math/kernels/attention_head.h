#pragma once

#include <cmath>

#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"

namespace paddle {

/// The rows of one sequence in the columns of one head.
struct AttentionHead {
  FloatRows queries, keys, values;
  FloatRows output;
  FloatRows logSums;  ///< one column
  int64_t length;
  bool isCausal;

  PADDLE_HOST_DEVICE int64_t size() const { return output.cols; }
  PADDLE_HOST_DEVICE float scale() const { return 1 / sqrtf(static_cast<float>(size())); }
  /// A query sees this many keys, from the first on.
  PADDLE_HOST_DEVICE int64_t keysSeenBy(int64_t query) const {
    return isCausal ? query + 1 : length;
  }
  PADDLE_HOST_DEVICE float dot(const float* a, const float* b) const {
    float sum = 0;
    for (int64_t d = 0; d < size(); ++d) sum += a[d] * b[d];
    return sum;
  }
  PADDLE_HOST_DEVICE float score(int64_t query, int64_t key) const {
    return scale() * dot(queries[query], keys[key]);
  }
  PADDLE_HOST_DEVICE float weight(int64_t query, int64_t key) const {
    return expf(score(query, key) - *logSums[query]);
  }
};

/// A team takes the queries and the keys a tile at a time, in its shared memory.
template <class Team>
struct AttentionTiles {
  static constexpr int kSide = 32;
  using Tile = float[kSide][kSide + 1];  // so that a column is spread over the memory banks

  struct Shared {
    Tile left, right;
    Tile weights, ofProducts;                    ///< [query][key]
    float most[kSide], sum[kSide], mean[kSide];  ///< for each query
  };

  const AttentionHead& head;
  Shared& shared;
  int64_t firstQuery, firstKey;

  PADDLE_HOST_DEVICE int countFrom(int64_t first) const {
    return head.length - first < kSide ? int(head.length - first) : kSide;
  }
  PADDLE_HOST_DEVICE int queries() const { return countFrom(firstQuery); }
  PADDLE_HOST_DEVICE int keys() const { return countFrom(firstKey); }
  /// How many of the tile's keys a query sees. Tiles above the diagonal are never visited.
  PADDLE_HOST_DEVICE int keysSeenBy(int query) const {
    return head.isCausal && firstQuery == firstKey ? query + 1 : keys();
  }

  /// Calls `body()` with each tile of keys that the queries see.
  template <class Body>
  PADDLE_HOST_DEVICE void forEachKeyTile(const Body& body) {
    const int64_t end = head.keysSeenBy(firstQuery);
    for (firstKey = 0; firstKey < end; firstKey += kSide) body();
  }

  template <class Body>
  PADDLE_HOST_DEVICE static void forEachCell(const Body& body) {
    Team::forEach(kSide * kSide, [&](int cell) { body(cell / kSide, cell % kSide); });
  }

  /// dots[q][k] becomes the dot of the tile's q-th row of `left` and k-th row of `right`.
  PADDLE_HOST_DEVICE void multiply(FloatRows left, FloatRows right, Tile& dots) const {
    for (int64_t first = 0; first < head.size(); first += kSide) {
      forEachCell([&](int row, int d) {
        const bool isInside = first + d < head.size();
        shared.left[row][d] = isInside && row < queries() ? left[firstQuery + row][first + d] : 0;
        shared.right[row][d] = isInside && row < keys() ? right[firstKey + row][first + d] : 0;
      });
      forEachCell([&](int q, int k) {
        float sum = first == 0 ? 0 : dots[q][k];
        for (int d = 0; d < kSide; ++d) sum += shared.left[q][d] * shared.right[k][d];
        dots[q][k] = sum;
      });
    }
  }

  /// Needs the logarithms of the sums.
  PADDLE_HOST_DEVICE void computeWeights() const {
    multiply(head.queries, head.keys, shared.weights);
    forEachCell([&](int q, int k) {
      float& weight = shared.weights[q][k];
      if (q < queries()) weight = expf(head.scale() * weight - *head.logSums[firstQuery + q]);
    });
  }

  /// Adds `tile` times the keys' rows of `rows` to the queries' rows of `sums`.
  PADDLE_HOST_DEVICE void addToQueries(const Tile& tile, FloatRows rows, FloatRows sums) const {
    const auto size = int(head.size());
    Team::forEach(queries() * size, [&](int i) {
      const int q = i / size;
      float sum = 0;
      for (int k = 0; k < keysSeenBy(q); ++k) sum += tile[q][k] * rows[firstKey + k][i % size];
      sums[firstQuery + q][i % size] += sum;
    });
  }

  /// The other way round.
  PADDLE_HOST_DEVICE void addToKeys(const Tile& tile, FloatRows rows, FloatRows sums) const {
    const auto size = int(head.size());
    Team::forEach(keys() * size, [&](int i) {
      const int k = i / size;
      float sum = 0;
      for (int q = 0; q < queries(); ++q) {
        if (k < keysSeenBy(q)) sum += tile[q][k] * rows[firstQuery + q][i % size];
      }
      sums[firstKey + k][i % size] += sum;
    });
  }

  PADDLE_HOST_DEVICE void computeLogSums() {
    forEachKeyTile([&] {
      multiply(head.queries, head.keys, shared.weights);
      Team::forEach(queries(), [&](int q) {
        const float before = firstKey == 0 ? -INFINITY : shared.most[q];
        const float* dots = shared.weights[q];
        float most = before;
        for (int k = 0; k < keysSeenBy(q); ++k) most = fmaxf(most, head.scale() * dots[k]);
        float sum = firstKey == 0 ? 0 : shared.sum[q] * expf(before - most);
        for (int k = 0; k < keysSeenBy(q); ++k) sum += expf(head.scale() * dots[k] - most);
        shared.most[q] = most;
        shared.sum[q] = sum;
        *head.logSums[firstQuery + q] = most + logf(sum);
      });
    });
  }
};

}  // namespace paddle
