// Changes that keep an input well-formed. Most of libFuzzer's own end in a syntax error, before any
// of our code has seen a value.

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" size_t LLVMFuzzerMutate(char* bytes, size_t count, size_t most);

namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool oneIn(size_t count) { return below(count) == 0; }

  /// Whether the bytes are a binary protobuf message. If so, one field at any depth is changed.
  bool changeMessage(std::string& bytes) {
    UnknownFieldSet fields;
    if (!fields.ParseFromString(bytes) || fields.empty()) return false;
    // The longer of two, since what is worth changing lies deep in a few large fields.
    const auto length = [&](int at) {
      const UnknownField& field = fields.field(at);
      return isNested(field) ? field.length_delimited().size() : 0;
    };
    const auto any = [&] { return static_cast<int>(below(fields.field_count())); };
    const int index = oneIn(4) ? any() : std::ranges::max({any(), any()}, {}, length);
    UnknownField& field = *fields.mutable_field(index);
    if (oneIn(12)) {
      fields.DeleteSubrange(index, 1);
    } else if (oneIn(12)) {
      fields.AddField(UnknownField(field));
    } else if (field.type() == UnknownField::TYPE_VARINT) {
      field.set_varint(number());
    } else if (isNested(field) && !changeMessage(*field.mutable_length_delimited())) {
      changeBytes(*field.mutable_length_delimited());
    }
    return fields.SerializeToString(&bytes);
  }

  /// Whether it is a model file. If so, its first entry, the config, is changed.
  bool changeModelFile(std::string& file) {
    constexpr size_t kLengthAt = 24;
    constexpr size_t kConfigAt = 40;
    if (!file.starts_with("PADMODEL") || file.size() < kConfigAt) return false;
    uint64_t length = 0;
    std::memcpy(&length, &file[kLengthAt], sizeof length);
    std::string config = file.substr(kConfigAt, length);
    if (!changeMessage(config)) return false;
    const auto padded = [](size_t bytes) { return (bytes + 7) / 8 * 8; };
    const size_t before = padded(length);
    length = config.size();
    std::memcpy(&file[kLengthAt], &length, sizeof length);
    config.resize(padded(length));
    file.replace(kConfigAt, before, config);
    return true;
  }

  /// Gives a number another value, or puts one word in the place of another.
  void changeText(std::string& text) {
    const bool wantsNumber = !oneIn(3);
    std::vector<std::string_view> words;
    for (auto at = text.begin(); at != text.end();) {
      const auto begin = std::find_if(at, text.end(), isInWord);
      at = std::find_if_not(begin, text.end(), isInWord);
      if (begin != at && beginsNumber(*begin) == wantsNumber) words.emplace_back(begin, at);
    }
    if (words.empty()) return changeBytes(text);
    const std::string_view word = words[below(words.size())];
    const std::string other =
        wantsNumber ? std::to_string(number()) : std::string(words[below(words.size())]);
    text.replace(word.data() - text.data(), word.size(), other);
  }

 private:
  static bool isNested(const UnknownField& field) {
    return field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
  }
  static bool beginsNumber(unsigned char c) { return std::isdigit(c) != 0 || c == '-'; }
  static bool isInWord(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; }

  size_t below(size_t count) { return random_() % count; }

  /// A small one, or one beside a limit of some type.
  int64_t number() {
    if (oneIn(2)) return static_cast<int64_t>(below(9)) - 2;
    constexpr std::array kBits = {16, 30, 31, 31, 32, 62, 63};
    const uint64_t magnitude = (uint64_t{1} << kBits[below(kBits.size())]) - below(2);
    return static_cast<int64_t>(oneIn(4) ? 0 - magnitude : magnitude);
  }

  static void changeBytes(std::string& bytes) {
    const size_t count = bytes.size();
    bytes.resize(count + 16);
    bytes.resize(LLVMFuzzerMutate(bytes.data(), count, bytes.size()));
  }

  std::mt19937 random_;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t count, size_t most, unsigned seed) {
  Mutator mutator(seed);
  if (mutator.oneIn(4)) return LLVMFuzzerMutate(bytes, count, most);
  std::string input(bytes, count);
  if (!mutator.changeModelFile(input) && !mutator.changeMessage(input)) mutator.changeText(input);
  return input.copy(bytes, most);
}
