#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/column_block.h"
#include "backend/rank_part.h"
#include "core/portable.h"
#include "data/dataset.h"
#include "math/problem.h"

namespace lgpu {

class Packing;
struct PassTally;

// Which problems of a batch a piece of work applies to. Each is a bit of ProblemState::phases.
enum Phase : std::uint32_t {
  kEvaluating = 1,  // has a trial point to evaluate
  kAccepting = 2,   // its trial point becomes the accepted one
  kStepping = 4,    // needs a step from its accepted point
  kSolving = 8,     // CG is still improving that step
  kRefining = 16,   // the step's length is still being refined
};

// All the scalars of one problem. They live in the executor's memory, so that a GPU need not ask the host
// between the steps of an algorithm.
struct ProblemState {
  Problem problem;
  std::uint32_t phases = 0;

  // The trial point. The executor writes the sums over rows.
  struct Trial {
    double loss = 0;
    double slope_squares = 0;  // of each row's d(cost * loss) / d(score)
    double support_rows = 0;   // rows with a slope other than 0
    double kink_nearness = 0;  // see loss.h
    double objective = 0;
    double gradient_squares = 0;
    double light_squares = 0;     // the part of that outside Job::block
    double weighted_squares = 0;  // sum of w_j^2 (X'DX)_jj, with the last diagonal that was computed
    double kept_curvature = 0;    // here, each row keeps at least this share of its curvature so far
  } trial;

  double diagonal_floor = 1;  // of the diagonal preconditioner

  // When CG stops, and what else TRON knows of the accepted point.
  struct Limits {
    double radius = 0;
    double loss = 0;              // the objective without its penalty
    double forcing = 0;           // stop when step i gains less than forcing / i of the decrease so far,
    double residual_squares = 0;  // or when the residual's squared norm outside Job::block is below this
    double support_rows = 0;
    double kept_curvature = 0;
    double light_goal = 0;  // the gradient's norm outside Job::block at which the proof is tried
    double step_share = 1;  // of a subspace step: see smoothing.h
    std::int32_t least_steps = 0;
    std::int32_t most_steps = 0;
  } limits;

  // CG, with M the preconditioner, s the step, d the direction, r the residual and z = M^-1 r.
  struct Cg {
    double first_rz = 0, rz = 0, alpha = 0, beta = 0;
    double sMs = 0, sMd = 0, dMd = 0;
    double last_gain = 0;
    double predicted_decrease = 0;
    double trace = 0;            // of X'DX
    double product_squares = 0;  // outside Job::block, of X'DX times one of its columns
    std::int32_t steps = 0;
    std::int32_t hit_boundary = 0;
  } cg;

  // The objective along the step. The executor writes the rows' share of its two derivatives at `length`.
  struct Line {
    double length = 0;
    double shortest = 0, longest = 0;  // the minimum lies between these
    double ws = 0, ss = 0;             // over the penalised columns
    double slope = 0, curvature = 0;
  } line;

  LGPU_PORTABLE bool in(Phase phase) const { return (phases & phase) != 0; }
  LGPU_PORTABLE void leave(Phase phase) { phases &= ~static_cast<std::uint32_t>(phase); }
};

// What an executor is made for. All of it must outlive the executor.
struct Job {
  static constexpr std::uint32_t kNoColumn = ColumnBlock::kNoColumn;

  const Dataset* data = nullptr;
  std::span<const double> labels;         // a class number or a regression target for each row
  std::size_t width = 1;                  // problems in a batch
  std::uint32_t free_column = kNoColumn;  // a packed column whose weight goes unpenalised
  int threads = 1;
  std::span<const double> row_weights = {};  // none negative; empty if all are 1
  std::span<const std::int32_t> folds = {};  // each row's, from 0; may be empty
  Packing* packing = nullptr;   // of `data`, on no fewer threads, if some shards may still have to be packed
  double row_share = 1;         // if `data` is a sample of the rows that the problems have: its share of them
  PassTally* passes = nullptr;  // if not null, the CPU adds its passes to it
  bool solved_closely = false;  // to many digits, and from a warm start
  RankPart part = {};
  const ColumnBlock* block = nullptr;  // by packed column; not null if there is a free column

  // Whether a Hessian of these rows would resemble that of all.
  bool has_rows_for_hessian() const {
    return !part.is_cut(Partition::kFeatures) && (row_share == 1 || data->rows >= 8 * data->columns());
  }

  // A batch's vectors of one weight a column lie one after another, this far apart, padded with zeros.
  std::size_t vector_stride() const { return round_up(data->columns() + 1, 2 * Dataset::kStrideUnit); }
};

}  // namespace lgpu
