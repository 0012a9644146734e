#pragma once

#include "gserver/dataproviders/formats/scan.h"
#include "gserver/dataproviders/formats/source.h"
#include "gserver/dataproviders/formats/text_input.h"

namespace paddle::formats {

/// Some whole lines of a file, with padding after them.
struct Lines {
  std::string_view text;
  int64_t first = 1;
  bool isLast = false;

  /// Calls `visit(line, number)`, without the spaces around each line.
  void forEach(auto&& visit) const {
    int64_t number = first;
    for (std::string_view rest = text; !rest.empty(); ++number) {
      std::string_view line = takeUntil(rest, '\n');
      takePrefix(line, kByteOrderMark);  // of files that were joined
      visit(trimmed(line), number);
    }
  }
};

/// How to parse one file, as its beginning told. Threads share it.
class TextFormat {
 public:
  virtual ~TextFormat() = default;

  /// The length of some whole records that `lines` begins with; 0 if it takes more lines to tell.
  virtual size_t wholeRecords(std::string_view lines) const { return lines.size(); }
  virtual void parse(const Lines& lines, BlockWriter& writer) const = 0;
  /// As `wholeRecords`, when no more lines follow.
  virtual size_t recordsAtEnd(std::string_view lines) const { return lines.size(); }
};

/// Looks at the lines read so far, takes those above the first record, and fills in the layout.
using OpenFormat = std::unique_ptr<TextFormat>(TextInput&, const Settings&, Layout&);
OpenFormat openTable, openJsonLines, openLibsvm, openVowpalWabbit, openConll, openLabelledText;

/// Whether a file that begins with `head` seems to have that format.
bool looksLikeTable(std::string_view head);
bool looksLikeLibsvm(std::string_view head);
bool looksLikeVowpalWabbit(std::string_view head);
bool looksLikeConll(std::string_view head);
bool looksLikeLabelledText(std::string_view head);

}  // namespace paddle::formats
