#include "rescore/weights_file.h"

#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "io/decompress.h"
#include "io/line_reader.h"
#include "io/messages.h"
#include "io/numbers.h"

namespace lgpu::rescore {
namespace {

struct WeightsLine {
  std::size_t number = 0;
  std::vector<std::string> cells;
};

// The first three lines that are neither blank nor comments.
std::vector<WeightsLine> read_first_model(const std::string& path) {
  InputFile file(path, "weights");
  LineReader reader(decompressed(file), file.path());
  std::vector<WeightsLine> lines;
  while (lines.size() < 3) {
    const std::optional<std::string_view> next = reader.next();
    if (!next) break;
    std::string_view line = trimmed(*next);
    if (line.empty() || (line.starts_with('#') && !line.ends_with("\tm0"))) continue;
    lines.push_back({reader.number(), {}});
    while (!line.empty()) lines.back().cells.emplace_back(trimmed(take_cell(line)));
  }
  while (reader.next()) continue;  // a compressed file's checksum comes last
  return lines;
}

}  // namespace

std::string weights_file_text(std::span<const std::string> names, std::span<const Weights> models,
                              const Normalisation& normalisation) {
  constexpr int kDigits = 9;  // more than the features have
  std::string text =
      "# The weights that rescore learned, in three lines for each fold:\n"
      "# the names of the features and the bias m0; the weights for the normalised features;\n"
      "# and the weights for the raw features.\n";
  for (const Weights& model : models) {
    for (const std::string& name : names) text += name + '\t';
    text += "m0\n";
    for (const Weights& weights : {model, normalisation.to_raw(model)}) {
      for (const double weight : weights) {
        append_double(text, weight, kDigits);
        text += '\t';
      }
      text.back() = '\n';
    }
  }
  return text;
}

Weights read_raw_weights(const std::string& path, std::span<const std::string> names, Observer& observer) {
  const std::vector<WeightsLine> lines = read_first_model(path);
  if (lines.size() < 3 || lines[0].cells.back() != "m0") {
    throw FileError(
        path +
        ": expected a line of feature names and m0, with tabs between them, then two lines of weights");
  }
  const std::vector<std::string>& own_names = lines[0].cells;
  const WeightsLine& raw = lines[2];
  if (raw.cells.size() != own_names.size()) {
    throw FileError(
        fmt::format("{}:{}: {} weights for {} names", path, raw.number, raw.cells.size(), own_names.size()));
  }
  const auto weight_at = [&](std::size_t j) {
    const double weight = parse_double(raw.cells[j]).value_or(NAN);
    if (std::isfinite(weight)) return weight;
    throw FileError(fmt::format("{}:{}: {} is not a finite number", path, raw.number, quote(raw.cells[j])));
  };

  const std::span features(own_names.begin(), own_names.end() - 1);
  const std::vector<std::size_t> places = match_names(names, features);
  if (std::count(places.begin(), places.end(), kNoSuchName) == std::ssize(places)) {
    throw FileError(path + ": none of its features is in the input");
  }
  Weights weights;
  for (std::size_t j = 0; j < names.size(); ++j) {
    weights.push_back(places[j] == kNoSuchName ? 0 : weight_at(places[j]));
    if (places[j] == kNoSuchName)
      observer.warn(fmt::format("{} has no weight for {}, which gets 0", path, quote(names[j])));
  }
  for (std::size_t j = 0; j < features.size(); ++j) {
    if (std::find(places.begin(), places.end(), j) != places.end() || weight_at(j) == 0) continue;
    observer.warn(fmt::format("{} has a weight for {}, which the input lacks", path, quote(features[j])));
  }
  weights.push_back(weight_at(features.size()));
  return weights;
}

}  // namespace lgpu::rescore
