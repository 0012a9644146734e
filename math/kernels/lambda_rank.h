#pragma once

// The kernels of math/lambda_rank.h. Each call handles one sequence.

#include <cmath>

#include "math/kernels/rows_of.h"

namespace paddle {

/// A heapsort, which needs neither recursion nor memory.
struct OrderWithinSequences {
  const int64_t* offsets;
  FloatRows column;
  int64_t* order;

  PADDLE_HOST_DEVICE bool precedes(int64_t a, int64_t b) const {
    return *column[a] > *column[b] || (*column[a] == *column[b] && a < b);
  }

  /// Puts `row` at `place` or below it, in a heap whose top comes last in the order.
  PADDLE_HOST_DEVICE void sink(int64_t row, int64_t place, int64_t* heap, int64_t count) const {
    for (int64_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
      if (child + 1 < count && precedes(heap[child], heap[child + 1])) ++child;
      if (!precedes(row, heap[child])) break;
      heap[place] = heap[child];
      place = child;
    }
    heap[place] = row;
  }

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    int64_t* heap = order + offsets[i];
    const int64_t count = offsets[i + 1] - offsets[i];
    for (int64_t place = count - 1; place >= 0; --place)
      sink(offsets[i] + place, place, heap, count);
    for (int64_t last = count - 1; last > 0; --last) {
      const int64_t row = heap[last];
      heap[last] = heap[0];
      sink(row, 0, heap, last);
    }
  }
};

struct RankedView {
  const int64_t* offsets;
  FloatRows scores, relevances;
  const int64_t* idealOrder;
  int64_t depth;

  PADDLE_HOST_DEVICE static double discount(int64_t place) { return 1 / ::log(double(place + 2)); }
  PADDLE_HOST_DEVICE double gain(int64_t row) const { return ::exp2(double(*relevances[row])) - 1; }

  PADDLE_HOST_DEVICE double worth(int64_t list, const int64_t* order) const {
    double total = 0;
    for (int64_t place = 0; place < depth && offsets[list] + place < offsets[list + 1]; ++place) {
      total += gain(order[offsets[list] + place]) * discount(place);
    }
    return total;
  }
};

struct NdcgOfLists {
  RankedView ranked;
  const int64_t* orderByScore;
  FloatRows result;

  PADDLE_HOST_DEVICE void operator()(int64_t list) const {
    const double best = ranked.worth(list, ranked.idealOrder);
    const float ndcg = best <= 0 ? 0 : float(ranked.worth(list, orderByScore) / best);
    for (int64_t row = ranked.offsets[list]; row < ranked.offsets[list + 1]; ++row) {
      // Any scores have some order, so without this a diverged model would pass for a poor one.
      *result[row] = std::isfinite(*ranked.scores[row]) ? ndcg : NAN;
    }
  }
};

struct AddLambdas {
  RankedView ranked;
  int64_t sortSize;
  float scale;
  FloatRows gradient;

  PADDLE_HOST_DEVICE void operator()(int64_t list) const {
    const double best = ranked.worth(list, ranked.idealOrder);
    if (best <= 0) return;
    const int64_t* rows = ranked.idealOrder + ranked.offsets[list];
    const int64_t count = ranked.offsets[list + 1] - ranked.offsets[list];
    for (int64_t p = 0; p < count && p < sortSize; ++p) {
      const double gain = ranked.gain(rows[p]);
      const double discount = RankedView::discount(p);
      for (int64_t q = p + 1; q < count; ++q) {
        const double lostIfSwapped = (gain - ranked.gain(rows[q])) *
                                     (discount - (q < sortSize ? RankedView::discount(q) : 0));
        const double lead = *ranked.scores[rows[p]] - *ranked.scores[rows[q]];
        const auto push = float(scale * lostIfSwapped / best / (1 + ::exp(lead)));
        *gradient[rows[p]] -= push;
        *gradient[rows[q]] += push;
      }
    }
  }
};

}  // namespace paddle
