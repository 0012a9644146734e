// Picture files. Any thread may call these. A file that is not a picture is an Error.
#pragma once

#include <compare>
#include <filesystem>
#include <span>

namespace paddle {

/// By its extension alone.
bool isPicture(const std::filesystem::path& path);

struct PictureShape {
  int channels = 0;  ///< 1 or 3; transparency is not one
  int height = 0;
  int width = 0;

  auto operator<=>(const PictureShape&) const = default;
};

/// Reads only the header.
PictureShape readImageShape(const std::filesystem::path& path);

/// Fills `pixels` as [channels, height, width], from 0 to 255, converted and resized to `shape`.
void readImage(const std::filesystem::path& path, const PictureShape& shape,
               std::span<float> pixels);

}  // namespace paddle
