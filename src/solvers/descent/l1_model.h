#pragma once

// The matrix X as the proximal Newton method sees it.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/large_vector.h"
#include "data/pack.h"
#include "solvers/descent/row_matrix.h"
#include "solvers/descent/task.h"

namespace lgpu::descent {

class ColumnScreen;

inline constexpr std::uint32_t kShortColumn = 32;  // entries

// A column that a Newton step may change.
struct Coordinate {
  std::uint32_t column = 0;
  std::uint32_t entries = 0;  // that a visit reads
  std::uint32_t place = 0;    // in the L1Block, from 1; 0 for a light column
  bool is_free = false;       // of any penalty
  double gradient = 0;        // of the loss; an L1Point adds that of the ridge
  double curvature = 0;       // (X'DX) on the diagonal
  double damping = 0;         // which the step's model adds to that; it includes the ridge
  double step = 0;
  double overlap = 0;  // (X'DX) with the pivot of l1_step.cpp

  double penalty() const { return is_free ? 0 : 1; }
  double damped_curvature() const { return std::max(curvature + damping, 1e-100); }
};

using Coordinates = LargeVector<Coordinate>;

// What the search for a step needs. D holds about the rows' curvatures, and s is the step, which starts at 0.
class StepProducts {
 public:
  virtual ~StepProducts() = default;

  // How many columns may at least join one step.
  virtual std::size_t least_newcomers(std::size_t rows) const {
    return std::max<std::size_t>(200, rows / 16);
  }
  // (X'DX s) in this column
  virtual double product(std::size_t column) const = 0;
  virtual void move(std::size_t column, double change) = 0;
  // The same two for many columns.
  virtual void products(std::span<const std::uint32_t> columns, std::span<double> out) {
    for (std::size_t i = 0; i < columns.size(); ++i) out[i] = product(columns[i]);
  }
  virtual void move_all(std::span<const std::uint32_t> columns, std::span<const double> changes) {
    for (std::size_t i = 0; i < columns.size(); ++i) move(columns[i], changes[i]);
  }
  // out = X'DX in, both in these columns alone.
  virtual void multiply(std::span<const std::uint32_t> columns, std::span<const double> in,
                        std::span<double> out) = 0;
  // Whether the coordinates came with their overlaps for this pivot.
  virtual bool knows_overlaps(std::size_t /*pivot*/) const { return false; }
  // X'DX, with its rows this far apart, if it is at hand.
  struct Gram {
    const double* entries = nullptr;
    std::size_t stride = 0;
    const std::uint32_t* places = nullptr;  // by column, if it has only some

    double at(std::size_t a, std::size_t b) const {
      return places != nullptr ? entries[places[a] * stride + places[b]] : entries[a * stride + b];
    }
  };
  virtual Gram gram() const { return {}; }
  // Says that these columns are next.
  virtual void expect(std::span<Coordinate* const> /*next*/) const {}
};

// What lets threads visit columns at once. Each has a part of the rows. They all read products and post
// moves, and then they all deliver.
class SharedProducts {
 public:
  virtual ~SharedProducts() = default;

  virtual std::size_t parts() const = 0;
  // Must come before the rest. Returns the entries from which a column is long.
  virtual std::size_t begin_sharing() = 0;
  // As in StepProducts, for columns that are not long.
  virtual double product(std::size_t column) const = 0;
  virtual void expect(std::span<Coordinate* const> next) const = 0;
  // Only the thread of part_of(column) may move a column of one entry, and only while none reads other rows.
  virtual std::size_t part_of(std::size_t column) const = 0;
  virtual void move(std::size_t column, double change) = 0;
  // Brings a part's rows into the cache, which is quicker in order than as they are needed.
  virtual void fetch_rows(std::size_t part) const = 0;
  // This part's shares of long columns' products.
  virtual void partial_products(std::span<Coordinate* const> columns, std::size_t part,
                                std::span<double> out) const = 0;
  virtual void clear_posts(std::size_t sender) = 0;
  virtual void post(std::size_t sender, std::uint32_t column, double change) = 0;
  // Makes `factor` times all posted moves in this part's rows. Returns what that adds to s'X'DXs.
  virtual double deliver(std::size_t part, double factor) = 0;
};

// All the products with X that a problem with one output needs.
class StepModel : public StepProducts {
 public:
  // Null if threads cannot share a sweep.
  virtual SharedProducts* shared() { return nullptr; }
  // Lists the columns whose weight is not 0 or whose gradient, X'slopes, exceeds the penalty of 1 in size,
  // and those that are `wanted`, which ascend. It may list more. The list ascends, and short columns come
  // first in it, in the order of their lengths. It ends any step.
  virtual Coordinates list(std::span<const double> slopes, std::span<const double> curvatures,
                           std::span<const double> weights, std::span<const std::uint32_t> wanted) = 0;
  // Starts a step at the point of the last list(), and completes its coordinates.
  virtual void begin(std::span<const double> curvatures, std::span<Coordinate> coordinates) = 0;
  // Says, before any move, that the step has only these coordinates. It may refine their curvatures.
  virtual void narrow_to(std::span<Coordinate> /*coordinates*/) {}
  virtual void forget_step() = 0;
  // Writes X s, and ends the step.
  virtual void finish(std::span<double> score_changes) = 0;
  // Adds D X s to the slopes, and ends the step.
  virtual void follow(std::span<double> slopes) = 0;
  // How many sweeps over these coordinates cost about as much as list() and begin() do.
  virtual std::size_t free_sweeps(std::span<const Coordinate> coordinates) const = 0;
  // Writes X weights, in float64.
  virtual void score(std::span<const double> weights, std::span<double> scores) const = 0;
};

// The matrix X, packed for an L1 penalty.
class L1Matrix {
 public:
  virtual ~L1Matrix() = default;

  virtual const ColumnMap& map() const = 0;
  virtual std::unique_ptr<StepModel> make_model(const Task& task, ColumnScreen& screen) const = 0;

  // Bounds that cut the columns into at most so many pieces of about equal work.
  virtual std::vector<std::size_t> cut_evenly(std::size_t pieces) const {
    std::vector<std::size_t> bounds(pieces + 1);
    for (std::size_t piece = 0; piece < pieces; ++piece)
      bounds[piece + 1] = even_part(map().packed_columns, pieces, piece).last;
    return bounds;
  }

  // By packed column.
  Buffer<double> norms;
  Buffer<double> one_norms;     // or bounds on them; only a ColumnScreen needs them
  Buffer<float> typical_sizes;  // of the values that are not 0
};

// These release the rows from the source. The first two store columns. The last stores rows and forms X'DX,
// which suits few columns.
std::unique_ptr<L1Matrix> pack_dense_columns(RowSource& source, Precision precision, int threads);
std::unique_ptr<L1Matrix> pack_columns(RowSource& source, const Survey& survey, Precision precision,
                                       int threads);
std::unique_ptr<L1Matrix> with_gram_matrix(std::unique_ptr<RowMatrix> rows, int threads);

}  // namespace lgpu::descent
