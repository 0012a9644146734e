#pragma once

#include <Random123/philox.h>

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// Block `index` of the stream `key`: four random words.
PADDLE_HOST_DEVICE inline philox4x32_ctr_t randomBlock(uint64_t key, uint64_t index) {
  const philox4x32_ctr_t counter = {{uint32_t(index), uint32_t(index >> 32), 0, 0}};
  const philox4x32_key_t words = {{uint32_t(key), uint32_t(key >> 32)}};
  return philox4x32(counter, words);
}

/// A word's top 24 bits, as a float in [0, 1).
PADDLE_HOST_DEVICE inline float unitFloat(uint32_t word) { return float(word >> 8) * 0x1p-24F; }

}  // namespace paddle
