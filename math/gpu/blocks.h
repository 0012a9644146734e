#pragma once

// How a GPU deals a kernel's calls out to blocks of kTeamSize threads. A `Block` has only
//
//   forEach(count, body)  calls body(i) on the block's threads, with a barrier before and after
//   shared<T>()           one T in memory that those threads share
//
// so the simulated GPU runs all of this as it stands.

#include "math/kernels/kernel.h"

namespace paddle::gpu {

PADDLE_HOST_DEVICE inline int64_t piecesOf(int64_t count, int64_t each) {
  return (count + each - 1) / each;
}

/// The first id that a check has refused since the last wait.
struct IdFault {
  int64_t isSet, row, id, least, most, place;
};

/// What every kernel is started with, beside its own arguments.
struct Grid {
  int64_t calls;
  int64_t blocks;
  const IdFault* fault;

  bool operator==(const Grid&) const = default;
};

/// After a bad id kernels do nothing: they might follow it, or train on what it spoiled.
template <class Kernel>
PADDLE_HOST_DEVICE bool isHalted(const Grid& grid) {
  if constexpr (requires { Kernel::kIgnoresFaults; }) {
    return false;
  } else {
    return grid.fault->isSet != 0;
  }
}

/// The team that `Alone` describes, made of a block's threads.
template <class Block>
struct BlockTeam : Block {
  static constexpr bool kIsAlone = false;

  /// Several folds at once, each joined in a fixed order. `share(fold, member)` gives the leaves.
  /// Returns where the totals are, `stepOfFolds` apart.
  template <class Share, class Join>
  PADDLE_HOST_DEVICE static auto* foldTrees(FoldShape shape, const Share& share, const Join& join) {
    using Total = decltype(share(0, 0));
    Total* totals = Block::template shared<Total[kTeamSize]>();
    const int folds = kTeamSize / shape.members;
    const auto memberOf = [&](int thread) {
      return shape.callsAreColumns ? thread / folds : thread % shape.members;
    };
    Block::forEach(kTeamSize, [&](int thread) {
      const int fold = shape.callsAreColumns ? thread % folds : thread / shape.members;
      totals[thread] = share(fold, memberOf(thread));
    });
    for (int half = shape.members / 2; half > 0; half /= 2) {
      const int apart = shape.callsAreColumns ? half * folds : half;
      Block::forEach(kTeamSize, [&](int thread) {
        if (memberOf(thread) < half) totals[thread] = join(totals[thread], totals[thread + apart]);
      });
    }
    return totals;
  }

  PADDLE_HOST_DEVICE static int stepOfFolds(FoldShape shape) {
    return shape.callsAreColumns ? 1 : shape.members;
  }

  template <class T, class Term, class Join>
  PADDLE_HOST_DEVICE static T fold(int64_t count, T neutral, const Term& term, const Join& join) {
    const FoldShape shape = FoldShape::over(count, kTeamSize, false);
    const auto share = [&](int fold, int member) {
      T total = neutral;
      for (int64_t i = member; fold == 0 && i < count; i += shape.members) {
        total = join(total, term(i));
      }
      return total;
    };
    return *foldTrees(shape, share, join);
  }

  template <class Term, class Store>
  PADDLE_HOST_DEVICE static void sumEach(int64_t count, int64_t length, const Term& term,
                                         const Store& store) {
    using T = decltype(term(count, count));
    const FoldShape shape = FoldShape::over(length, 32, false);
    const int folds = kTeamSize / shape.members;
    for (int64_t first = 0; first < count; first += folds) {
      const auto share = [&](int fold, int member) {
        T sum = 0;
        for (int64_t j = member; first + fold < count && j < length; j += shape.members) {
          sum += term(first + fold, j);
        }
        return sum;
      };
      const T* sums = foldTrees(shape, share, [](T a, T b) { return a + b; });
      Block::forEach(count - first < folds ? count - first : folds,
                     [&](int64_t fold) { store(first + fold, sums[fold * shape.members]); });
    }
  }
};

template <class Kernel>
int64_t blocksFor(const Kernel& kernel, int64_t calls) {
  if constexpr (FoldingKernel<Kernel>) {
    return piecesOf(calls, kTeamSize / kernel.foldShape().members);
  } else if constexpr (TeamKernel<Kernel>) {
    return calls;
  } else if constexpr (KernelInParts<Kernel>) {
    return piecesOf(calls * kernel.parts(), kTeamSize);
  } else {
    return piecesOf(calls, kTeamSize);
  }
}

template <class Team, class Kernel>
PADDLE_HOST_DEVICE void runFolds(const Kernel& kernel, int64_t calls, int64_t block) {
  using Total = decltype(kernel.share(0, 0, 1));
  const FoldShape shape = kernel.foldShape();
  const int folds = kTeamSize / shape.members;
  const int64_t first = block * folds;
  const Total* totals = Team::foldTrees(
      shape,
      [&](int fold, int member) {
        return first + fold < calls ? kernel.share(first + fold, member, shape.members) : Total{};
      },
      [&](const Total& a, const Total& b) { return kernel.join(a, b); });
  Team::forEach(calls - first < folds ? calls - first : folds, [&](int64_t fold) {
    kernel.finish(first + fold, totals[fold * Team::stepOfFolds(shape)]);
  });
}

template <class Kernel>
PADDLE_HOST_DEVICE void runThread(const Kernel& kernel, int64_t calls, int64_t thread) {
  if constexpr (!KernelInParts<Kernel>) {
    if (thread < calls) kernel(thread);
  } else if constexpr (requires { Kernel::kCallsAreColumns; }) {
    if (thread < calls * kernel.parts()) kernel(thread % calls, thread / calls);
  } else {
    const int64_t parts = kernel.parts();
    if (thread < calls * parts) kernel(thread / parts, thread % parts);
  }
}

/// Every thread of the block calls this.
template <class Block, class Kernel>
PADDLE_HOST_DEVICE void runBlock(const Kernel& kernel, int64_t calls, int64_t block) {
  if constexpr (FoldingKernel<Kernel>) {
    runFolds<BlockTeam<Block>>(kernel, calls, block);
  } else if constexpr (TeamKernel<Kernel>) {
    kernel.template together<BlockTeam<Block>>(block);
  } else {
    Block::forEach(kTeamSize,
                   [&](int64_t thread) { runThread(kernel, calls, block * kTeamSize + thread); });
  }
}

}  // namespace paddle::gpu
