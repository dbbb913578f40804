#pragma once

// Generated data with the proportions of well-known datasets.

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "data/label_sets.h"
#include "gpu/fashion.h"
#include "linear.h"

namespace lgpu::kit {

inline constexpr double kFullValues = 5e8;

struct Shape {
  enum Kind { kText, kUrls, kCollisions, kUnitRows, kSpectra, kPhotos };

  std::string_view name;
  Kind kind;
  std::size_t columns;  // sparse shapes have fewer when there are few values
  std::size_t per_row;  // on average
  double noise;         // added to the planted model's scores, in their standard deviations
  double threshold;     // above which a row is positive, likewise
  // If there are more, no model is planted. Each row is drawn around its class, which stands out by 1 /
  // noise.
  int classes = 2;

  bool is_dense() const { return per_row == columns; }
};

inline constexpr std::array<Shape, 5> kShapes{{{"rcv1", Shape::kText, 47'236, 73, 0.15, 0},
                                               {"url", Shape::kUrls, 3'231'961, 116, 0.1, 0.45},
                                               {"higgs", Shape::kCollisions, 28, 28, 2, -0.15},
                                               {"epsilon", Shape::kUnitRows, 2000, 2000, 0.35, 0},
                                               {"proteomics", Shape::kSpectra, 24, 24, 0.7, 0.4}}};

// The one that is not generated, and has ten classes.
inline constexpr Shape kFashion{"fashion", Shape::kPhotos, kPixels, 390, 0, 0};

// About `values` values in LIBLINEAR's structs. Two classes have the labels 1 and -1. They do not depend on
// `threads`.
class Data {
 public:
  Data(const Shape& shape, double values, int threads);
  explicit Data(const Fashion& images);  // with their classes as labels

  std::size_t rows() const { return labels_.size(); }
  std::size_t columns() const { return columns_; }
  std::size_t values() const { return nodes_.size() - rows(); }

  // Rows are drawn independently, so the first ones are a fair sample.
  problem first_rows(std::size_t count);
  problem all_rows() { return first_rows(rows()); }
  Buffer<float> as_array(int threads) const;  // of dense rows
  // A row has its class, and every second row each of the next two, of so many in all.
  LabelSets as_label_sets(int classes) const;

 private:
  void draw_labels(const Shape& shape, int threads);

  std::size_t columns_;
  Buffer<double> labels_;
  std::vector<feature_node*> row_starts_;
  Buffer<feature_node> nodes_;
};

// Numbers the columns anew, in place, leaving out those that these rows lack.
void drop_unused_columns(problem& rows);

}  // namespace lgpu::kit
