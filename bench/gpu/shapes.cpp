#include "gpu/shapes.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "core/threads.h"

namespace lgpu::kit {
namespace {

using Nodes = std::span<feature_node>;

// SplitMix64. Seeding costs nothing, so each row and each column has a generator of its own.
class Random {
 public:
  enum Purpose : std::uint64_t { kLength, kValues, kLoadings, kWeight, kLabel, kCentre, kFurtherLabels };

  Random(Purpose purpose, std::size_t number) : state_(purpose << 48 | number) { state_ = bits(); }

  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  // Mean 0, variance 1 and bell-shaped: the sum of four uniform numbers.
  double normal() {
    const std::uint64_t four = bits();
    const std::uint64_t sum = (four & 0xFFFF) + (four >> 16 & 0xFFFF) + (four >> 32 & 0xFFFF) + (four >> 48);
    return (static_cast<double>(sum) / 0xFFFF - 2) * std::sqrt(3.0);
  }

 private:
  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  std::uint64_t state_;
};

void for_each_row(std::size_t rows, int threads, FunctionRef<void(std::size_t)> visit) {
  const auto parts = static_cast<std::size_t>(threads) * 8;
  parallel_for(threads, parts, [&](std::size_t part) {
    const Range range = even_part(rows, parts, part);
    for (std::size_t row = range.first; row < range.last; ++row) visit(row);
  });
}

void scale_to_unit_length(Nodes row) {
  double squares = 0;
  for (const feature_node& node : row) squares += node.value * node.value;
  const double scale = 1 / std::sqrt(squares);
  for (feature_node& node : row) node.value *= scale;
}

std::size_t class_of(const Shape& shape, std::size_t row) {
  return static_cast<std::size_t>(Random(Random::kLabel, row).uniform() * shape.classes);
}

// What a class has of its own, for a column or a range of them.
Random class_trait(std::size_t label, std::size_t column) { return {Random::kCentre, label << 24 | column}; }

// Log-normal. Documents vary in length far more than URLs.
std::size_t row_length(const Shape& shape, std::size_t row) {
  if (shape.is_dense()) return shape.columns;
  const double spread = shape.kind == Shape::kText ? 0.75 : 0.15;
  const double factor = std::exp(spread * Random(Random::kLength, row).normal() - spread * spread / 2);
  return static_cast<std::size_t>(std::ceil(static_cast<double>(shape.per_row) * factor));
}

// Columns by Zipf's law: the chance of rank r goes as 1 / (r + offset). One is drawn from each of equally
// likely ranges, so they ascend. Half of them move to the nearest column of the row's topic, which makes
// columns occur together. Each of many classes has a choice of its own among any kTopics columns.
void fill_sparse_row(const Shape& shape, std::size_t columns, std::size_t number, Nodes row) {
  Random random(Random::kValues, number);
  constexpr int kTopics = 32;
  constexpr int kRealValuedColumns = 64;  // of URLs; the others hold ones
  const double offset = shape.kind == Shape::kText ? 30 : 1;
  const double log_range = std::log1p(static_cast<double>(columns - row.size() - kTopics) / offset);
  const auto topic = static_cast<int>(kTopics * std::pow(random.uniform(), 2));
  int previous = 0;
  for (std::size_t k = 0; k < row.size(); ++k) {
    const double rarity =
        log_range * (static_cast<double>(k) + random.uniform()) / static_cast<double>(row.size());
    int rank = static_cast<int>(offset * (std::exp(rarity) - 1));
    if (rank > 2 * kTopics && random.uniform() < 0.5) {
      const int choice =
          shape.classes == 2
              ? topic
              : static_cast<int>(kTopics * class_trait(class_of(shape, number), rank / kTopics).uniform());
      rank += choice - rank % kTopics;
    }
    row[k].index = previous = std::max(rank, previous) + 1;
    if (shape.kind == Shape::kText) {
      row[k].value = (1 + 2 * std::pow(random.uniform(), 2)) * (1 + rarity);  // as tf-idf
    } else {
      row[k].value = row[k].index <= kRealValuedColumns ? random.uniform() : 1;
    }
  }
  if (shape.kind == Shape::kText) scale_to_unit_length(row);
}

// Columns that share a few hidden factors of falling strength, so that the Hessian is far from diagonal.
class DenseRows {
 public:
  explicit DenseRows(const Shape& shape)
      : shape_(shape), own_share_(shape_.kind == Shape::kSpectra ? 0.25 : 0.7) {
    for (std::size_t j = 0; j < shape.columns && shape.is_dense(); ++j) {
      Random random(Random::kLoadings, j);
      Factors& loadings = loadings_.emplace_back();
      for (std::size_t f = 0; f < kFactors; ++f) loadings[f] = 0.6 * random.normal() / (1.0 + f);
    }
  }

  void fill(std::size_t number, Nodes row) const {
    Random random(Random::kValues, number);
    const std::size_t label = class_of(shape_, number);
    Factors factors;
    for (double& factor : factors) factor = random.normal();
    for (std::size_t j = 0; j < row.size(); ++j) {
      double own = own_share_ * random.normal();
      if (shape_.classes > 2) own += class_trait(label, j).normal() / shape_.noise;
      const double x = std::inner_product(factors.begin(), factors.end(), loadings_[j].begin(), own);
      row[j] = {static_cast<int>(j) + 1, skew(j, x)};
    }
    if (shape_.kind == Shape::kUnitRows) scale_to_unit_length(row);
    if (shape_.kind == Shape::kSpectra) row.back().value = 1;  // a bias
  }

 private:
  static constexpr std::size_t kFactors = 12;
  using Factors = std::array<double, kFactors>;

  double skew(std::size_t column, double x) const {
    if (shape_.kind == Shape::kCollisions && column % 3 != 2) return std::exp(x / 2);  // momenta and masses
    if (shape_.kind == Shape::kSpectra && column % 4 == 0) return std::exp(x) - 1;  // scores, with long tails
    if (shape_.kind == Shape::kSpectra && column % 4 == 1) return x > 0.5 ? 1.7 : -0.6;  // standardised flags
    return x;
  }

  const Shape& shape_;
  double own_share_;
  std::vector<Factors> loadings_;
};

std::size_t count_columns(const Shape& shape, double values) {
  constexpr double kLeast = 2000;  // well above the longest row
  const auto most = static_cast<double>(shape.columns);
  return static_cast<std::size_t>(shape.is_dense() ? most : std::clamp(values / 100, kLeast, most));
}

}  // namespace

Data::Data(const Shape& shape, double values, int threads)
    : columns_(count_columns(shape, values)),
      labels_(divide_up(static_cast<std::size_t>(values), shape.per_row)),
      row_starts_(rows()) {
  std::vector<std::size_t> ends(rows());
  for_each_row(rows(), threads, [&](std::size_t row) { ends[row] = row_length(shape, row) + 1; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  nodes_ = Buffer<feature_node>(ends.back());

  const DenseRows dense_rows(shape);
  for_each_row(rows(), threads, [&](std::size_t row) {
    row_starts_[row] = nodes_.data() + (row == 0 ? 0 : ends[row - 1]);
    feature_node* last = nodes_.data() + ends[row] - 1;
    last->index = -1;
    if (shape.is_dense()) {
      dense_rows.fill(row, {row_starts_[row], last});
    } else {
      fill_sparse_row(shape, columns_, row, {row_starts_[row], last});
    }
  });
  draw_labels(shape, threads);
}

Data::Data(const Fashion& images)
    : columns_(kPixels),
      labels_(images.classes.size()),
      nodes_(images.values.size() + images.classes.size()) {
  std::ranges::copy(images.classes, labels_.begin());
  feature_node* node = nodes_.data();
  for (std::size_t row = 0; row < rows(); ++row) {
    row_starts_.push_back(node);
    for (std::size_t e = images.starts[row]; e < images.starts[row + 1]; ++e)
      *node++ = {static_cast<int>(images.columns[e]), images.values[e]};
    node++->index = -1;
  }
}

void Data::draw_labels(const Shape& shape, int threads) {
  if (shape.classes > 2) {
    return for_each_row(rows(), threads,
                        [&](std::size_t row) { labels_[row] = static_cast<double>(class_of(shape, row)); });
  }
  for_each_row(rows(), threads, [&](std::size_t row) {
    double score = 0;
    for (const feature_node* node = row_starts_[row]; node->index != -1; ++node) {
      score += node->value * Random(Random::kWeight, static_cast<std::size_t>(node->index)).normal();
    }
    labels_[row] = score;
  });
  const auto count = static_cast<double>(rows());
  const double mean = std::accumulate(labels_.begin(), labels_.end(), 0.0) / count;
  const double squares = std::inner_product(labels_.begin(), labels_.end(), labels_.begin(), 0.0);
  const double deviation = std::sqrt(squares / count - mean * mean);
  for_each_row(rows(), threads, [&](std::size_t row) {
    const double noise = shape.noise * Random(Random::kLabel, row).normal();
    labels_[row] = (labels_[row] - mean) / deviation + noise > shape.threshold ? 1 : -1;
  });
}

problem Data::first_rows(std::size_t count) {
  return {static_cast<int>(count), static_cast<int>(columns_), labels_.data(), row_starts_.data(), -1};
}

Buffer<float> Data::as_array(int threads) const {
  Buffer<float> array(values());
  for_each_row(rows(), threads, [&](std::size_t row) {
    for (std::size_t j = 0; j < columns_; ++j)
      array[row * columns_ + j] = static_cast<float>(row_starts_[row][j].value);
  });
  return array;
}

LabelSets Data::as_label_sets(int classes) const {
  LabelSets sets;
  for (std::size_t row = 0; row < rows(); ++row) {
    Random random(Random::kFurtherLabels, row);
    for (int step = 0; step < 3; ++step) {
      if (step == 0 || random.uniform() < 0.5) sets.add((static_cast<int>(labels_[row]) + step) % classes);
    }
    sets.end_row();
  }
  return sets;
}

void drop_unused_columns(problem& rows) {
  const auto for_each_index = [&](const auto& visit) {
    for (feature_node* node : std::span(rows.x, rows.l)) {
      for (; node->index != -1; ++node) visit(node->index);
    }
  };
  std::vector<int> renumbered(rows.n + 1);
  for_each_index([&](int index) { renumbered[index] = 1; });
  std::partial_sum(renumbered.begin(), renumbered.end(), renumbered.begin());
  if (renumbered.back() == rows.n) return;
  for_each_index([&](int& index) { index = renumbered[index]; });
  rows.n = renumbered.back();
}

}  // namespace lgpu::kit
