#include "trainer/report/metrics_file.h"

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "utils/error.h"
#include "utils/files.h"

namespace paddle {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLargestFile = int64_t{4} << 30;
/// Of each type of figures.
constexpr int64_t kMostOnPage = 2000;

double numberOf(const Json& value) { return value.is_null() ? NAN : value.get<double>(); }

MetricsRecord recordOf(const Json& fields, const std::string& line) {
  MetricsRecord record{line, {fields.at("type").get<std::string>()}};
  Figures& figures = record.figures;
  figures.moment = {.pass = fields.at("pass").get<int>(),
                    .step = fields.at("step").get<int64_t>(),
                    .seconds = fields.at("seconds").get<double>(),
                    .time = fields.at("time").get<double>()};
  if (fields.contains("batch")) figures.moment.batch = fields.at("batch").get<int64_t>();
  if (!record.hasFigures()) return record;
  figures.samples = fields.at("samples").get<int64_t>();
  figures.cost = numberOf(fields.at("cost"));
  for (const auto& value : fields.at("evaluators").items()) {
    figures.evaluators.emplace_back(value.key(), numberOf(value.value()));
  }
  return record;
}

void addLine(const std::string& line, std::vector<MetricsRecord>& records) {
  // The parser lets a byte-order mark and a zero pass, and a browser would not.
  if (!line.starts_with('{') || line.find('\0') != std::string::npos) return;
  try {
    const Json fields = Json::parse(line);
    if (fields.at("type") == "run") {
      const int version = fields.at("version").get<int>();
      require(version == kMetricsVersion, "it has version {}; expected {}", version,
              kMetricsVersion);
      if (!fields.at("continues").get<bool>()) records.clear();
    } else if (records.empty()) {
      return;
    }
    records.push_back(recordOf(fields, line));
  } catch (const Json::exception&) {
    // Not a whole record.
  }
}

}  // namespace

bool MetricsRecord::hasFigures() const {
  const std::string& type = figures.type;
  return type == "batches" || type == "training" || type == "validation" || type == "test";
}

std::vector<MetricsRecord> readMetrics(const std::filesystem::path& path) {
  std::istringstream lines(readFile(path, kLargestFile));
  std::vector<MetricsRecord> records;
  inContext(path.string(), [&] {
    for (std::string line; std::getline(lines, line);) addLine(line, records);
    require(!records.empty(), "it has no record of a run; expected what `paddle train` writes");
  });
  return records;
}

std::string runForPage(const std::string& name, const std::vector<MetricsRecord>& records) {
  std::map<std::string, int64_t> counts;
  std::optional<Moment> best;
  for (const MetricsRecord& record : records) {
    ++counts[record.figures.type];
    if (record.figures.type == "best") best = record.figures.moment;
  }

  std::map<std::string, int64_t> seen;
  std::string kept;
  for (const MetricsRecord& record : records) {
    const std::string& type = record.figures.type;
    const int64_t index = seen[type]++;
    const bool isOfBest = best && record.figures.moment.position() == best->position();
    const bool isSampled = record.hasFigures() && index % (counts[type] / kMostOnPage + 1) == 0;
    if (!isOfBest && !isSampled && seen[type] < counts[type]) continue;
    kept += (kept.empty() ? "" : ",\n") + record.line;
  }
  return fmt::format("{{\"name\":{},\"records\":[\n{}]}}",
                     Json(name).dump(-1, ' ', false, Json::error_handler_t::replace), kept);
}

}  // namespace paddle
