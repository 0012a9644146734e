#include "gserver/dataproviders/formats/images.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <cerrno>
#include <cstdio>

#include "gserver/dataproviders/formats/scan.h"
#include "gserver/dataproviders/formats/source.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

using namespace formats;

constexpr int64_t kMostPixels = 1 << 27;
constexpr size_t kPicturesInChunk = 32;

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

OpenFile openPicture(const fs::path& path) {
  OpenFile file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail("cannot open the picture: {}", std::generic_category().message(errno));
  return file;
}

PictureShape shapeIn(std::FILE* file) {
  PictureShape shape;
  require(stbi_info_from_file(file, &shape.width, &shape.height, &shape.channels) != 0,
          "expected a JPEG, PNG, BMP, GIF, TGA or PNM picture");
  shape.height = std::abs(shape.height);  // negative in a BMP that is stored from the top
  require(shape.height > 0 && shape.width > 0 && int64_t{shape.height} * shape.width <= kMostPixels,
          "expected a picture of 1 to {} pixels, not {} x {}", kMostPixels, shape.width,
          shape.height);
  shape.channels = shape.channels < 3 ? 1 : 3;
  return shape;
}

std::string nameOfFolder(const fs::path& folder) {
  return (fs::absolute(folder / ".").lexically_normal()).parent_path().filename().string();
}

class PictureSource final : public Source {
 public:
  explicit PictureSource(const InputFile& file) {
    *layout = {.file = file.name,
               .dialect = {.format = "images"},
               .columns = {"image", "label"},
               .origin = "It was read as pictures, with a folder for each class"};
    if (fs::is_directory(file.path)) {
      addFolder(file.path);
    } else {
      pictures_.push_back(
          {file.path.string(), nameOfFolder(fs::absolute(file.path).parent_path())});
    }
  }

  std::unique_ptr<Chunk> next() override {
    if (done_ == pictures_.size()) return nullptr;
    const bool readsLabels = std::ranges::count(layout->selected, 1) > 0;
    require(!readsLabels || trainingFolder_.empty(),
            "{} holds a whole data set; name the folder that has the classes, such as {}",
            layout->file, trainingFolder_.string());
    BlockWriter writer(*layout);
    for (; done_ < pictures_.size() && writer.block.lines.size() < kPicturesInChunk; ++done_) {
      const auto& [path, label] = pictures_[done_];
      writer.addRecord(0, std::array{writer.keep(path), writer.keep(label)});
    }
    return makeChunk([block = std::move(writer.block)]() mutable { return std::move(block); });
  }

  double shareDone() const override { return double(done_) / double(pictures_.size()); }

 private:
  void addFolder(const fs::path& folder) {
    const std::vector<fs::path> paths = filesBelow(folder);
    bool hasClasses = false;
    for (const fs::path& path : paths) {
      if (!isPicture(path)) continue;
      const fs::path inner = path.lexically_relative(folder).parent_path();
      const std::string label = inner.empty() ? "" : inner.begin()->string();
      if (equalsInAnyCase(label, "train") && inner.has_parent_path())
        trainingFolder_ = folder / label;
      hasClasses = hasClasses || !label.empty();
      pictures_.push_back({path.string(), label});
    }
    require(!pictures_.empty(), "the folder {} has no pictures", folder.string());
    if (!hasClasses) {
      const std::string label = nameOfFolder(folder);
      for (auto& picture : pictures_) picture[1] = label;
    }
    if (const auto other = std::ranges::find_if_not(paths, isPicture); other != paths.end()) {
      warnOnce(fmt::format("{}: files that are not pictures are skipped ({}, such as {})",
                           folder.string(), paths.size() - pictures_.size(), other->string()));
    }
  }

  std::vector<std::array<std::string, 2>> pictures_;  ///< path and label
  fs::path trainingFolder_;
  size_t done_ = 0;
};

}  // namespace

bool isPicture(const fs::path& path) {
  // With those that cannot be decoded, which are then bad rows and not passed over.
  static constexpr std::array kExtensions = {".jpg", ".jpeg", ".jfif", ".png",  ".bmp",
                                             ".gif", ".tga",  ".pgm",  ".ppm",  ".pnm",
                                             ".tif", ".tiff", ".webp", ".heic", ".avif"};
  return std::ranges::count(kExtensions, extensionOf(path)) > 0;
}

PictureShape readImageShape(const fs::path& path) { return shapeIn(openPicture(path).get()); }

void readImage(const fs::path& path, const PictureShape& shape, std::span<float> pixels) {
  require(shape.channels == 1 || shape.channels == 3, "a picture has 1 or 3 channels, not {}",
          shape.channels);
  const OpenFile file = openPicture(path);
  PictureShape stored = shapeIn(file.get());
  const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
      stbi_load_from_file(file.get(), &stored.width, &stored.height, &stored.channels,
                          shape.channels),
      stbi_image_free);
  require(decoded != nullptr, "the picture is damaged or cut short");

  const stbi_uc* source = decoded.get();
  std::vector<stbi_uc> resized;
  if (stored.height != shape.height || stored.width != shape.width) {
    resized.resize(pixels.size());
    require(stbir_resize_uint8(source, stored.width, stored.height, 0, resized.data(), shape.width,
                               shape.height, 0, shape.channels) != 0,
            "the picture cannot be resized to {} x {}", shape.width, shape.height);
    source = resized.data();
  }
  const size_t area = pixels.size() / shape.channels;
  for (int channel = 0; channel < shape.channels; ++channel) {
    for (size_t i = 0; i < area; ++i)
      pixels[channel * area + i] = source[i * shape.channels + channel];
  }
}

std::unique_ptr<Source> formats::openPictures(const InputFile& file) {
  return std::make_unique<PictureSource>(file);
}

}  // namespace paddle
