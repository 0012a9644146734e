#include "gserver/dataproviders/formats/column_names.h"

#include <boost/locale/encoding_utf.hpp>
#include <locale>

#include "gserver/dataproviders/formats/records.h"
#include "gserver/dataproviders/formats/scan.h"

namespace paddle {
namespace formats {
namespace {

std::array<std::string, 3> spellingsOf(std::string_view name) {
  using boost::locale::conv::utf_to_utf;
  static const std::locale kUnicode("C.UTF-8");
  const std::string_view bare = trimmed(name);
  std::wstring letters = utf_to_utf<wchar_t>(bare.data(), bare.data() + bare.size());
  for (wchar_t& letter : letters) letter = std::tolower(letter, kUnicode);
  std::string lower = utf_to_utf<char>(letters);
  std::erase_if(letters, [](wchar_t letter) {
    return std::wstring_view(L" \t\n\u00A0_-").find(letter) != std::wstring_view::npos;
  });
  return {std::string(name), std::move(lower), utf_to_utf<char>(letters)};
}

}  // namespace

void ColumnNames::add(std::string_view name) {
  auto known = spellings_.begin();
  for (std::string& spelling : spellingsOf(name)) {
    const auto [entry, isNew] = known++->try_emplace(std::move(spelling), count_);
    if (!isNew) entry->second.reset();
  }
  ++count_;
}

std::optional<size_t> ColumnNames::find(std::string_view name) const {
  auto known = spellings_.begin();
  for (const std::string& spelling : spellingsOf(name)) {
    if (const auto entry = known->find(spelling); entry != known->end()) return entry->second;
    ++known;
  }
  return std::nullopt;
}

}  // namespace formats

std::optional<size_t> findColumn(std::span<const std::string> columns, std::string_view name) {
  if (const auto exact = std::ranges::find(columns, name); exact != columns.end()) {
    return exact - columns.begin();
  }
  formats::ColumnNames names;
  for (const std::string& column : columns) names.add(column);
  return names.find(name);
}

}  // namespace paddle
