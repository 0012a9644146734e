#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace paddle::test {

/// Runs `check` once with each instruction set that was compiled and that this machine has.
template <class Check>
void forEachInstructionSet(const Check& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    SCOPED_TRACE(hwy::TargetName(target));
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace paddle::test
