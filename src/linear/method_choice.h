#pragma once

// The policy of which method solves what. choose_method.cpp builds what it says.

#include "backend/column_block.h"
#include "data/pack.h"
#include "linear/options.h"

namespace lgpu {

// What a survey says of the data.
struct DataShape {
  Survey expected;
  double rows = 0, columns = 0;
  int threads = 1;  // that are worth starting

  bool is_dense() const { return suits_dense(expected, rows * columns); }
};

// Restores the rows first.
DataShape survey_shape(RowSource& source, int requested_threads);

struct Circumstances {
  bool has_block = false;     // of heavy columns or a free bias
  bool solves_again = false;  // from the last solutions, as a search does
  bool has_checkpoints = false;
  bool allows_working_sets = true;
};

// What is settled before the data is looked at. The first and the third fall back on, or call, a MethodKind.
enum class Approach {
  kWorkingSets,
  kCluster,
  kRisingCosts,  // for no penalty
  kDirect,
};

Approach choose_approach(const TrainOptions& options, Circumstances given = {});
// As far as the objective goes.
bool suits_working_sets(const TrainOptions& options);

enum class MethodKind {
  kNewton,
  kSoftmax,
  kL1Softmax,
  kDescent,  // TRON finishes solver 2, and solvers 1, 7 and 12 where descent crawls
};

MethodKind choose_method_kind(const DataShape& shape, const TrainOptions& options, Circumstances given = {});

// Where that is descent, for so many problems at once: whether each should have all threads in turn, rather
// than one thread beside the others.
bool solves_in_turn(const DataShape& shape, const TrainOptions& options, std::size_t problems);
// Whether a loss with a kink should first try descent::solve_in_passes(), on one problem after another.
bool passes_beat_descent(DataShape shape, const TrainOptions& options, std::size_t problems,
                         std::size_t outputs, const ColumnBlock* block = nullptr);
// Whether solver 1, 7 or 12 has enough threads for TRON to be the faster after all.
bool threads_favour_newton(const DataShape& shape, const TrainOptions& options, std::size_t problems);

// Where that is descent for solver 1, 7 or 12: whether Device::kAuto should try TRON on a GPU instead, for so
// many problems at once in each of so many calls.
bool gpu_beats_descent(const DataShape& shape, const TrainOptions& options, std::size_t problems,
                       std::size_t calls);

}  // namespace lgpu
