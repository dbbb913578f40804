#include "gpu/matches.h"

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "data/dataset.h"
#include "rescore/row_lists.h"

namespace lgpu::kit {
namespace {

constexpr std::size_t kDrawsOfMatch = 64;
constexpr std::string_view kMatchLine = "id\t..............\t\t\tprotein\n";  // the dots become residues

void write_match_line(std::uint64_t peptide, char* line) {
  constexpr std::string_view kResidues = "ACDEFGHKLMNPQRSTVWY";
  std::uint64_t bits = mix_bits(~peptide);
  for (const char c : kMatchLine) {
    *line++ = c == '.' ? kResidues[bits % kResidues.size()] : c;
    if (c == '.') bits /= kResidues.size();
  }
}

// A few correlated scores tell most. Luck lets a wrong match look good to all of them at once.
void draw_match_features(bool is_right, std::uint64_t counter, float* features) {
  const auto uniform = [&] { return 1 - uniform_at(counter++); };
  const auto noise = [&] {
    const double first = uniform();
    return std::sqrt(6.0) * (first - uniform());
  };
  double product = 1;
  for (int k = 0; k < 3; ++k) product *= uniform();
  const double quality = is_right ? -0.8 * std::log(product) : 0, luck = -0.5 * std::log(uniform());
  for (std::size_t j = 0; j < kMatchFeatures; ++j) {
    const double score = (quality + (j < 6 ? luck : 0)) / (1 + 0.5 * static_cast<double>(j)) + noise();
    features[j] = static_cast<float>(j % 4 == 3 ? (score > 0.5 ? 1 : 0) : score);
  }
  features[kMatchFeatures] = 1;
}

}  // namespace

bool is_right_match(std::size_t row) { return uniform_at(kDrawsOfMatch * row) < 0.35; }

rescore::PsmTable draw_matches(std::size_t rows, int threads) {
  const std::size_t stride = round_up(kMatchFeatures + 1, Dataset::kStrideUnit);
  rescore::PsmTable table;
  table.psms = Buffer<rescore::Psm>(rows);
  table.matrix = {rows, kMatchFeatures, stride, Buffer<float>(rows * stride)};
  table.feature_names.assign(kMatchFeatures, "feature");
  table.run_names = {"run"};
  table.lines = {std::make_shared<Buffer<std::byte>>(rows * kMatchLine.size())};
  rescore::for_each_row(rows, threads, [&](std::size_t row) {
    const std::uint64_t counter = kDrawsOfMatch * row;
    const bool is_right = is_right_match(row);
    // Present peptides are matched again and again, some far more often than others, and absent ones once.
    const double present = static_cast<double>(rows) / 8 * std::pow(uniform_at(counter + 1), 2);
    char* const line = reinterpret_cast<char*>(table.lines[0]->data()) + row * kMatchLine.size();
    write_match_line(is_right ? static_cast<std::uint64_t>(present) : rows + row, line);
    table.psms[row] = {line, 1000, static_cast<std::int32_t>(row), 0,
                       is_right || uniform_at(counter + 2) < 0.5};
    draw_match_features(is_right, counter + 3, table.matrix.row(row));
  });
  table.targets = std::ranges::count_if(table.psms, [](const rescore::Psm& psm) { return psm.is_target; });
  return table;
}

}  // namespace lgpu::kit
