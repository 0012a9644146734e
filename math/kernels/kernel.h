#pragma once

// The forms of a kernel. A plain one defines `kernel(i)`, and a GPU gives each call one thread. As
// a batch has too few rows to fill a GPU, a hot kernel takes one of the forms below, which share a
// call among threads. The host runs that form too, unless the kernel also has the plain one.

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// Call i falls into independent parts, such as the columns of a row: the kernel defines
/// `kernel(i, part)` for each part below `parts()`. Neighbouring threads get neighbouring parts;
/// or neighbouring calls, if the kernel declares `kCallsAreColumns`.
template <class Kernel>
concept KernelInParts = requires(const Kernel& kernel) {
  kernel(int64_t{}, kernel.parts());
};

/// The threads of a block on a GPU.
constexpr int kTeamSize = 256;

struct FoldShape {
  int members;           ///< the threads of a call: a power of 2, up to kTeamSize
  bool callsAreColumns;  ///< neighbouring threads get neighbouring calls, and not members

  /// With a member for each of so many terms, up to `most`.
  PADDLE_HOST_DEVICE static FoldShape over(int64_t terms, int most, bool callsAreColumns) {
    int members = 1;
    while (members < terms && members < most) members *= 2;
    return {members, callsAreColumns};
  }
};

/// Call i combines terms. `share(i, member, members)` returns the total of every members-th term,
/// `join(a, b)` that of two totals, and `finish(i, total)` stores the result.
template <class Kernel>
concept FoldingKernel = requires(const Kernel& kernel) {
  kernel.foldShape();
};

/// A team of one thread. A GPU's has the same functions, and each returns when all its threads are
/// through.
struct Alone {
  static constexpr bool kIsAlone = true;

  template <class Body>
  PADDLE_HOST_DEVICE static void forEach(int64_t count, const Body& body) {
    for (int64_t i = 0; i < count; ++i) body(i);
  }

  /// One T that all the threads see.
  template <class T>
  static T& shared() {
    thread_local T memory;
    return memory;
  }

  /// Joins `term(i)` for each i below `count`, in any grouping and order.
  template <class T, class Term, class Join>
  PADDLE_HOST_DEVICE static T fold(int64_t count, T neutral, const Term& term, const Join& join) {
    for (int64_t i = 0; i < count; ++i) neutral = join(neutral, term(i));
    return neutral;
  }

  /// For each i below `count`, calls `store(i, sum)` with the sum of `term(i, j)` over `length` j.
  template <class Term, class Store>
  PADDLE_HOST_DEVICE static void sumEach(int64_t count, int64_t length, const Term& term,
                                         const Store& store) {
    for (int64_t i = 0; i < count; ++i) {
      decltype(term(i, i)) sum = 0;
      for (int64_t j = 0; j < length; ++j) sum += term(i, j);
      store(i, sum);
    }
  }
};

template <class Team, class Body>
PADDLE_HOST_DEVICE void onceIn(const Body& body) {
  Team::forEach(1, [&](int64_t) { body(); });
}

template <class Team, class Term>
PADDLE_HOST_DEVICE auto sumIn(int64_t count, const Term& term) {
  using T = decltype(term(count));
  return Team::fold(count, T{}, term, [](T a, T b) { return a + b; });
}

/// Call i has steps that depend on each other: every thread of a team runs all of
/// `together<Team>(i)`. So that writes memory only inside the team's loops, and variables only
/// outside them.
template <class Kernel>
concept TeamKernel = requires(const Kernel& kernel) {
  kernel.template together<Alone>(0);
};

/// All of call i, on this thread.
template <class Kernel>
void callKernel(const Kernel& kernel, int64_t i) {
  if constexpr (requires { kernel(i); }) {
    kernel(i);
  } else if constexpr (FoldingKernel<Kernel>) {
    kernel.finish(i, kernel.share(i, 0, 1));
  } else if constexpr (TeamKernel<Kernel>) {
    kernel.template together<Alone>(i);
  } else {
    for (int64_t part = 0, parts = kernel.parts(); part < parts; ++part) kernel(i, part);
  }
}

}  // namespace paddle
