#include "gserver/dataproviders/columns/record_scan.h"

#include <glog/logging.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <future>
#include <map>
#include <mutex>

#include "gserver/dataproviders/file_list.h"
#include "proto/data_config.pb.h"
#include "utils/files.h"
#include "utils/random.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

/// One thread cuts the chunks and takes their results, and cannot keep more busy.
constexpr int kMostThreads = 8;
constexpr size_t kPicturesInRun = 16;

/// The copy has no name, so it goes when the process does, however that ends.
fs::path copyOfStream(const InputFile& stream) {
  LOG(INFO) << "Copying " << stream.name << " to a temporary file, to read it more than once";
  const char* folder = std::getenv("TMPDIR");
  std::string name = fs::path(folder ? folder : "/tmp") / "paddle-XXXXXX";
  const int descriptor = mkstemp(name.data());
  require(descriptor >= 0, "cannot create a temporary file like {}; TMPDIR names its folder", name);
  File copy = File::create(name);
  unlink(name.c_str());

  File source = File::open(stream.path);
  std::vector<std::byte> piece(1 << 20);
  while (const size_t count = source.read(piece)) copy.write(std::span(piece).first(count));
  copy.close();
  return fmt::format("/proc/self/fd/{}", descriptor);
}

/// Work that runs ahead on threads, and is finished in the order in which it was added.
class Pipeline {
 public:
  explicit Pipeline(int threads) : depth_(std::min(threads, kMostThreads)) {}

  bool add(std::function<InOrder()> work) {
    waiting_.push_back(std::async(std::launch::async, std::move(work)));
    return waiting_.size() <= depth_ || finishOne();
  }

  bool finishAll() {
    while (!waiting_.empty()) {
      if (!finishOne()) return false;
    }
    return true;
  }

 private:
  bool finishOne() {
    std::future<InOrder> first = std::move(waiting_.front());
    waiting_.pop_front();
    return first.get()();
  }

  size_t depth_;
  std::deque<std::future<InOrder>> waiting_;
};

void addRecords(const RecordBlock& block, RecordRun& run) {
  for (int64_t i = 0; i < block.size(); ++i) run.records.push_back({&block, i});
  run.badRows.insert(run.badRows.end(), block.badRows.begin(), block.badRows.end());
}

using Prepare = std::function<InOrder(RecordRun)>;

bool scanChunks(RecordReader& reader, int threads, const Prepare& prepare) {
  Pipeline pipeline(threads);
  while (true) {
    std::shared_ptr<Chunk> chunk;
    try {
      chunk = reader.next();
    } catch (const Error&) {
      if (!pipeline.finishAll()) return false;  // an earlier fault is reported first
      throw;
    }
    if (!chunk) return pipeline.finishAll();
    const auto work = [&prepare, chunk, progress = reader.progress()] {
      const auto block = std::make_shared<const RecordBlock>(chunk->parse());
      RecordRun run{.progress = progress, .storage = block};
      addRecords(*block, run);
      return prepare(std::move(run));
    };
    if (!pipeline.add(work)) return false;
  }
}

/// The records are short, and what they name is large: so all are listed, and then taken by few.
bool scanPictures(RecordReader& reader, bool mixes, int threads, const Prepare& prepare) {
  std::deque<RecordBlock> blocks;
  RecordRun all;
  while (const auto chunk = reader.next()) addRecords(blocks.emplace_back(chunk->parse()), all);
  const size_t count = all.records.size();
  const std::vector<int64_t> order = Random(1).permutation(mixes ? int64_t(count) : 0);

  Pipeline pipeline(threads);
  size_t next = 0;
  do {
    RecordRun run{.badRows = std::exchange(all.badRows, {})};
    for (; next < count && run.records.size() < kPicturesInRun; ++next) {
      run.records.push_back(all.records[mixes ? order[next] : next]);
    }
    if (count > 0) run.progress = double(next) / double(count);
    if (!pipeline.add([&prepare, run] { return prepare(run); })) return false;
  } while (next < count);
  return pipeline.finishAll();
}

}  // namespace

std::vector<InputFile> inputFilesOf(const DataConfig& data, bool willReread) {
  static std::mutex mutex;
  static std::map<fs::path, fs::path> copies;
  const std::lock_guard lock(mutex);
  std::vector<InputFile> files = findInputFiles(readFileList(data));
  for (InputFile& file : files) {
    if (!file.isStream) continue;
    if (willReread && !copies.contains(file.path)) copies.emplace(file.path, copyOfStream(file));
    if (const auto copy = copies.find(file.path); copy != copies.end()) {
      file.path = copy->second;
      file.isStream = false;
    }
  }
  return files;
}

bool readsPictures(const DataConfig& data) {
  return std::ranges::any_of(data.fitted().slot(),
                             [](const FittedSlot& one) { return one.slot().type() == "image"; });
}

bool scanRecords(const DataConfig& data, const std::vector<InputFile>& files,
                 const ColumnList& columns, int threads, const Prepare& prepare) {
  RecordReader reader(files, data.format());
  reader.select(columns.names());
  if (!readsPictures(data) || reader.dialect().format == "array") {
    return scanChunks(reader, threads, prepare);
  }
  const bool mixes = !data.for_test() && (data.shuffle() || !data.has_shuffle());
  return scanPictures(reader, mixes, threads, prepare);
}

}  // namespace paddle
