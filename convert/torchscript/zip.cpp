#include "convert/torchscript/zip.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <vector>

#include "utils/error.h"

namespace paddle::convert::script {
namespace {

// PyTorch deflates only the code, so an archive grows by little when it is unpacked.
constexpr size_t kMostGrowth = 4;
constexpr size_t kMostExtraBytes = size_t{64} << 20;

[[noreturn]] void failOnDamage(archive* zip) {
  const char* reason = archive_error_string(zip);
  fail("it is damaged, cut short or no zip archive ({}); expected a file from torch.jit.save",
       reason ? reason : "bad header");
}

bool matters(std::string_view name) {
  return name == "data.pkl" || name == "constants.pkl" || name == "byteorder" ||
         name.starts_with("data/") || name.starts_with("constants/") ||
         (name.starts_with("code/") && name.ends_with(".py"));
}

}  // namespace

Members unzip(std::string_view bytes) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> zip(archive_read_new(),
                                                                   archive_read_free);
  archive_read_support_format_zip_seekable(zip.get());
  if (archive_read_open_memory(zip.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
    failOnDamage(zip.get());
  }
  const size_t mostBytes = kMostGrowth * bytes.size() + kMostExtraBytes;
  size_t total = 0;
  Members members;
  std::vector<char> buffer(1 << 16);
  archive_entry* entry = nullptr;
  while (true) {
    const int status = archive_read_next_header(zip.get(), &entry);
    if (status == ARCHIVE_EOF) return members;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) failOnDamage(zip.get());
    const char* path = archive_entry_pathname(entry);
    require(path != nullptr, "a member's name cannot be read; save the model under a plain name");
    std::string_view name = path;
    name.remove_prefix(name.find('/') + 1);
    if (archive_entry_filetype(entry) != AE_IFREG || !matters(name)) continue;
    const auto [member, isNew] = members.emplace(name, "");
    require(isNew, "it has two members named {}", name);
    while (const la_ssize_t count = archive_read_data(zip.get(), buffer.data(), buffer.size())) {
      if (count < 0) failOnDamage(zip.get());
      total += count;
      require(total <= mostBytes, "it unpacks to more than {} bytes", mostBytes);
      member->second.append(buffer.data(), count);
    }
  }
}

}  // namespace paddle::convert::script
