#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace paddle::formats {

/// Finds names as `findColumn` does, each in constant time.
class ColumnNames {
 public:
  /// Gives it the next number, from 0.
  void add(std::string_view name);
  std::optional<size_t> find(std::string_view name) const;

 private:
  /// From the strictest spelling to the loosest. Nothing where several names have it.
  std::array<std::unordered_map<std::string, std::optional<size_t>>, 3> spellings_;
  size_t count_ = 0;
};

}  // namespace paddle::formats
