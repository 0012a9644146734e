#pragma once

// The kernels of math/attention.h. Each call does one head of one sequence.

#include <cmath>

#include "math/kernels/attention_head.h"

namespace paddle {

/// The heads of a batch, numbered sequence after sequence. Call i is for head `first + i`.
struct AttentionBatch {
  /// The thirds of a projected row.
  enum Part { kQueries, kKeys, kValues };

  FloatRows projected, output, logSums;
  const int64_t* offsets;
  bool isCausal;
  int64_t first;

  PADDLE_HOST_DEVICE int64_t heads() const { return logSums.cols; }

  /// What call i sees of a matrix like `output`, or of one part of a matrix like `projected`.
  PADDLE_HOST_DEVICE FloatRows slice(FloatRows matrix, int64_t i, int part = 0) const {
    const int64_t size = output.cols / heads();
    return {matrix[*offsetOf(i)] + part * output.cols + headOf(i) * size, matrix.stride, size};
  }

  PADDLE_HOST_DEVICE AttentionHead head(int64_t i) const {
    const int64_t* offset = offsetOf(i);
    return {slice(projected, i, kQueries),
            slice(projected, i, kKeys),
            slice(projected, i, kValues),
            slice(output, i),
            {logSums[*offset] + headOf(i), logSums.stride, 1},
            offset[1] - offset[0],
            isCausal};
  }

  PADDLE_HOST_DEVICE const int64_t* offsetOf(int64_t i) const {
    return offsets + (first + i) / heads();
  }
  PADDLE_HOST_DEVICE int64_t headOf(int64_t i) const { return (first + i) % heads(); }
};

struct Attend {
  AttentionBatch batch;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    const AttentionHead head = batch.head(i);
    for (int64_t query = 0; query < head.length; ++query) {
      const int64_t keys = head.keysSeenBy(query);
      float most = -INFINITY;
      for (int64_t key = 0; key < keys; ++key) most = fmaxf(most, head.score(query, key));

      float* output = head.output[query];
      float sum = 0;
      for (int64_t d = 0; d < head.size(); ++d) output[d] = 0;
      for (int64_t key = 0; key < keys; ++key) {
        const float weight = expf(head.score(query, key) - most);
        sum += weight;
        for (int64_t d = 0; d < head.size(); ++d) output[d] += weight * head.values[key][d];
      }
      for (int64_t d = 0; d < head.size(); ++d) output[d] /= sum;
      *head.logSums[query] = most + logf(sum);
    }
  }

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t i) const {
    using Tiles = AttentionTiles<Team>;
    const AttentionHead head = batch.head(i);
    auto& shared = Team::template shared<typename Tiles::Shared>();
    Team::forEach(head.length * head.size(),
                  [&](int64_t j) { head.output[j / head.size()][j % head.size()] = 0; });
    for (Tiles tiles{head, shared, 0, 0}; tiles.queries() > 0; tiles.firstQuery += Tiles::kSide) {
      tiles.computeLogSums();
      tiles.forEachKeyTile([&] {
        tiles.computeWeights();
        tiles.addToQueries(shared.weights, head.values, head.output);
      });
    }
  }
};

struct AttentionHeadGradients {
  FloatRows output, queries, keys, values;
};

struct AttendBackward {
  AttentionBatch batch;
  FloatRows outputGradient, projectedGradient;

  PADDLE_HOST_DEVICE AttentionHeadGradients gradients(int64_t i) const {
    return {batch.slice(outputGradient, i),
            batch.slice(projectedGradient, i, AttentionBatch::kQueries),
            batch.slice(projectedGradient, i, AttentionBatch::kKeys),
            batch.slice(projectedGradient, i, AttentionBatch::kValues)};
  }

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    const AttentionHead head = batch.head(i);
    const AttentionHeadGradients of = gradients(i);
    for (int64_t query = 0; query < head.length; ++query) {
      const float* g = of.output[query];
      const float mean = head.dot(g, head.output[query]);  // of the weights' gradients
      for (int64_t key = 0; key < head.keysSeenBy(query); ++key) {
        const float weight = head.weight(query, key);
        const float ofProduct = head.scale() * weight * (head.dot(g, head.values[key]) - mean);
        for (int64_t d = 0; d < head.size(); ++d) {
          of.queries[query][d] += ofProduct * head.keys[key][d];
          of.keys[key][d] += ofProduct * head.queries[query][d];
          of.values[key][d] += weight * g[d];
        }
      }
    }
  }

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t i) const {
    using Tiles = AttentionTiles<Team>;
    const AttentionHead head = batch.head(i);
    auto& shared = Team::template shared<typename Tiles::Shared>();
    const AttentionHeadGradients of = gradients(i);
    for (Tiles tiles{head, shared, 0, 0}; tiles.queries() > 0; tiles.firstQuery += Tiles::kSide) {
      const int64_t first = tiles.firstQuery;
      Team::sumEach(
          tiles.queries(), head.size(),
          [&](int64_t q, int64_t d) { return of.output[first + q][d] * head.output[first + q][d]; },
          [&](int64_t q, float sum) { shared.mean[q] = sum; });
      tiles.forEachKeyTile([&] {
        tiles.computeWeights();
        tiles.multiply(of.output, head.values, shared.ofProducts);
        Tiles::forEachCell([&](int q, int k) {
          float& cell = shared.ofProducts[q][k];
          if (q < tiles.queries())
            cell = head.scale() * shared.weights[q][k] * (cell - shared.mean[q]);
        });
        tiles.addToQueries(shared.ofProducts, head.keys, of.queries);
        tiles.addToKeys(shared.ofProducts, head.queries, of.keys);
        tiles.addToKeys(shared.weights, of.output, of.values);
      });
    }
  }
};

}  // namespace paddle
