#include "trainer/quoting.h"

#include <nlohmann/json.hpp>

namespace paddle {

std::string inQuotes(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace paddle
