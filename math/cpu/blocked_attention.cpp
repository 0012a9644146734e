// Attention on blocks of queries and keys that stay in the cache, with a running softmax. A block
// has a column for each query: so the softmax needs no sums across a vector, and a head may have
// any size. Each head's keys and values are copied together first, since in the batch their rows
// are so far apart that they evict each other from the cache.

#include <algorithm>
#include <limits>
#include <vector>

#include "math/cpu/small_product.h"
#include "math/cpu/tuned_kernels.h"
#include "math/kernels/attention.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/blocked_attention.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kQueries = 64;
constexpr int64_t kKeys = 8 * SmallProduct::kRowsTogether;
constexpr float kLowest = std::numeric_limits<float>::lowest();

HWY_INLINE V load(const float* values) { return hn::LoadU(kFloats, values); }
HWY_INLINE void store(V vector, float* values) { hn::StoreU(vector, kFloats, values); }
HWY_INLINE V exponential(V x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, x)); }

int64_t inWholeVectors(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

/// Some consecutive rows of a sequence.
struct Span {
  int64_t first, count;

  int64_t last() const { return first + count - 1; }
};

/// The left side of a product.
struct Left {
  const float* data;
  int64_t rows, depth, rowStride, depthStride;

  Left transposed() const { return {data, depth, rows, depthStride, rowStride}; }
};

/// Scratch space whose rows are whole vectors. Columns past `cols` are computed on and never used.
class Block {
 public:
  void reshape(int64_t rows, int64_t cols) {
    rows_ = rows;
    cols_ = cols;
    stride_ = inWholeVectors(cols);
    if (std::ssize(values_) < rows * stride_) values_.resize(rows * stride_);
  }

  float* operator[](int64_t row) { return values_.data() + row * stride_; }
  int64_t rows() const { return rows_; }
  Left asLeft() const { return asLeft({0, rows_}); }
  Left asLeft(Span span) const {
    return {values_.data() + span.first * stride_, span.count, cols_, stride_, 1};
  }

  void fill(int64_t rows, int64_t cols, float value) {
    reshape(rows, cols);
    std::fill_n(values_.data(), rows * stride_, value);
  }

  void copy(FloatRows matrix, Span span, float factor) {
    fill(span.count, matrix.cols, 0);
    for (int64_t row = 0; row < rows_; ++row) {
      const float* from = matrix[span.first + row];
      std::transform(from, from + cols_, (*this)[row], [=](float x) { return x * factor; });
    }
  }

  void copyTransposed(FloatRows matrix, Span span, float factor) {
    fill(matrix.cols, span.count, 0);
    for (int64_t col = 0; col < cols_; ++col) {
      const float* from = matrix[span.first + col];
      for (int64_t row = 0; row < rows_; ++row) (*this)[row][col] = from[row] * factor;
    }
  }

  void addTo(FloatRows matrix) {
    for (int64_t row = 0; row < rows_; ++row) {
      float* to = matrix[row];
      const float* from = (*this)[row];
      for (int64_t col = 0; col < cols_; ++col) to[col] += from[col];
    }
  }

  void setProduct(const Left& left, const Block& right) {
    reshape(left.rows, right.cols_);
    multiply(left, right, 0, false);
  }
  void addProduct(const Left& left, const Block& right, int64_t firstRow = 0) {
    multiply(left, right, firstRow, true);
  }

 private:
  void multiply(const Left& left, const Block& right, int64_t firstRow, bool adds) {
    multiplySmall({left.rows, left.depth, stride_, left.data, left.rowStride, left.depthStride,
                   right.values_.data(), stride_, (*this)[firstRow], stride_, adds});
  }

  std::vector<float> values_;
  int64_t rows_ = 0, cols_ = 0, stride_ = 0;
};

/// Calls `body` with each block of at most `size` of the first `count` rows.
template <class Body>
HWY_INLINE void forEachSpan(int64_t count, int64_t size, const Body& body) {
  for (int64_t first = 0; first < count; first += size) {
    body(Span{first, std::min(size, count - first)});
  }
}

void hideLaterKeys(Span keys, Span queries, Block& scores) {
  for (int64_t key = std::max(keys.first, queries.first); key <= keys.last(); ++key) {
    std::fill_n(scores[key - keys.first], key - queries.first, -INFINITY);
  }
}

class ForwardPass {
 public:
  void run(const AttentionHead& head) {
    keys_.copy(head.keys, {0, head.length}, 1);
    values_.copy(head.values, {0, head.length}, 1);
    forEachSpan(head.length, kQueries, [&](Span queries) { runOn(head, queries); });
  }

 private:
  void runOn(const AttentionHead& head, Span queries) {
    queries_.copyTransposed(head.queries, queries, head.scale());
    output_.fill(head.size(), queries.count, 0);
    maxima_.fill(1, queries.count, kLowest);
    sums_.fill(1, queries.count, 0);
    forEachSpan(head.keysSeenBy(queries.last()), kKeys, [&](Span keys) {
      weights_.setProduct(keys_.asLeft(keys), queries_);
      if (head.isCausal) hideLaterKeys(keys, queries, weights_);
      for (int64_t col = 0; col < queries.count; col += kLanes) weigh(col);
      output_.addProduct(values_.asLeft(keys).transposed(), weights_);
    });
    for (int64_t col = 0; col < queries.count; ++col) {
      float* output = head.output[queries.first + col];
      const float share = 1 / sums_[0][col];
      for (int64_t d = 0; d < head.size(); ++d) output[d] = output_[d][col] * share;
      *head.logSums[queries.first + col] = maxima_[0][col] + logf(sums_[0][col]);
    }
  }

  /// Turns scores into weights relative to the largest score so far, and scales what earlier keys
  /// gave to match.
  void weigh(int64_t col) {
    const V before = load(maxima_[0] + col);
    V most = before;
    for (int64_t key = 0; key < weights_.rows(); ++key) {
      most = hn::Max(most, load(weights_[key] + col));
    }
    const V kept = exponential(hn::Sub(before, most));
    V sum = hn::Mul(kept, load(sums_[0] + col));
    for (int64_t key = 0; key < weights_.rows(); ++key) {
      const V weight = exponential(hn::Sub(load(weights_[key] + col), most));
      store(weight, weights_[key] + col);
      sum = hn::Add(sum, weight);
    }
    store(most, maxima_[0] + col);
    store(sum, sums_[0] + col);
    for (int64_t d = 0; d < output_.rows(); ++d) {
      store(hn::Mul(kept, load(output_[d] + col)), output_[d] + col);
    }
  }

  Block keys_, values_;  // of the whole sequence
  Block queries_, weights_, output_, maxima_, sums_;
};

class BackwardPass {
 public:
  void run(const AttentionHead& head, const AttentionHeadGradients& of) {
    keys_.copy(head.keys, {0, head.length}, 1);
    values_.copy(head.values, {0, head.length}, 1);
    ofKeys_.fill(head.length, head.size(), 0);
    ofValues_.fill(head.length, head.size(), 0);
    forEachSpan(head.length, kQueries, [&](Span queries) { runOn(head, of, queries); });
    ofKeys_.addTo(of.keys);
    ofValues_.addTo(of.values);
  }

 private:
  void runOn(const AttentionHead& head, const AttentionHeadGradients& of, Span queries) {
    prepare(head, of, queries);
    forEachSpan(head.keysSeenBy(queries.last()), kKeys, [&](Span keys) {
      weights_.setProduct(keys_.asLeft(keys), queryColumns_);
      if (head.isCausal) hideLaterKeys(keys, queries, weights_);
      ofScores_.setProduct(values_.asLeft(keys), ofOutputColumns_);
      for (int64_t col = 0; col < queries.count; col += kLanes) throughSoftmax(col);
      ofQueries_.addProduct(keys_.asLeft(keys).transposed(), ofScores_);
      ofKeys_.addProduct(ofScores_.asLeft(), queryRows_, keys.first);
      ofValues_.addProduct(weights_.asLeft(), ofOutputRows_, keys.first);
    });
    const float scale = head.scale();
    for (int64_t col = 0; col < queries.count; ++col) {
      float* ofQuery = of.queries[queries.first + col];
      for (int64_t d = 0; d < head.size(); ++d) ofQuery[d] += scale * ofQueries_[d][col];
    }
  }

  void prepare(const AttentionHead& head, const AttentionHeadGradients& of, Span queries) {
    queryRows_.copy(head.queries, queries, head.scale());
    queryColumns_.copyTransposed(head.queries, queries, head.scale());
    ofOutputRows_.copy(of.output, queries, 1);
    ofOutputColumns_.copyTransposed(of.output, queries, 1);
    logSums_.copyTransposed(head.logSums, queries, 1);
    ofQueries_.fill(head.size(), queries.count, 0);
    means_.fill(1, queries.count, 0);
    for (int64_t col = 0; col < queries.count; ++col) {
      means_[0][col] = head.dot(of.output[queries.first + col], head.output[queries.first + col]);
    }
  }

  /// Turns scores into weights, and the weights' gradients into the scores'.
  void throughSoftmax(int64_t col) {
    const V logSum = load(logSums_[0] + col);
    const V mean = load(means_[0] + col);
    for (int64_t key = 0; key < weights_.rows(); ++key) {
      const V weight = exponential(hn::Sub(load(weights_[key] + col), logSum));
      store(weight, weights_[key] + col);
      store(hn::Mul(weight, hn::Sub(load(ofScores_[key] + col), mean)), ofScores_[key] + col);
    }
  }

  Block keys_, values_, ofKeys_, ofValues_;  // of the whole sequence
  Block queryRows_, queryColumns_, ofOutputRows_, ofOutputColumns_, logSums_, means_;
  Block weights_, ofScores_, ofQueries_;
};

void attendInBlocks(const Attend& kernel, int64_t begin, int64_t end) {
  ForwardPass pass;
  for (int64_t i = begin; i < end; ++i) pass.run(kernel.batch.head(i));
}

void attendBackwardInBlocks(const AttendBackward& kernel, int64_t begin, int64_t end) {
  BackwardPass pass;
  for (int64_t i = begin; i < end; ++i) pass.run(kernel.batch.head(i), kernel.gradients(i));
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(Attend, attendInBlocks);
PADDLE_TUNE(AttendBackward, attendBackwardInBlocks);

}  // namespace
}  // namespace paddle
#endif
