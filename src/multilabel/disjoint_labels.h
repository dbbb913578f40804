#pragma once

// Labels that share no row are like the classes of one ordinary problem, so any Method can solve them as a
// batch, on any device.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "linear/method_choice.h"
#include "multilabel/label_problems.h"

namespace lgpu::multilabel {

// A label that has been trained.
struct SolvedLabel {
  std::size_t number = 0;
  SparseVector weights;  // by ascending column
  Convergence end;
};

// Puts the labels with these numbers into few groups of at most `most` labels that share no row.
std::vector<std::vector<std::size_t>> group_disjoint(const LabelProblems& problems,
                                                     std::span<const std::size_t> numbers, std::size_t rows,
                                                     std::size_t most);

// Solves those labels group by group, and delivers them a few at a time. All groups use the packing in
// `kept`. The observer hears no log, and the progress of these labels alone.
void solve_in_groups(RowSource& rows, const LabelProblems& problems, std::span<const std::size_t> numbers,
                     const TrainOptions& options, PackedCopies& kept, Observer& observer,
                     FunctionRef<void(std::span<SolvedLabel>)> deliver);

// Small data has too little work in a pass for many threads to share, so they take a group each.
struct SideBySide {
  std::size_t width;  // the labels that a thread solves at a time
  int threads;
};

// For so many labels. There is none if the threads or a GPU should share each group's work.
std::optional<SideBySide> plan_side_by_side(const DataShape& shape, std::size_t labels,
                                            const TrainOptions& options);

// As solve_in_groups(), but many threads call `deliver` at once.
void solve_side_by_side(RowSource& rows, const LabelProblems& problems, std::span<const std::size_t> numbers,
                        const TrainOptions& options, PackedCopies& kept, Observer& observer, SideBySide plan,
                        FunctionRef<void(std::span<SolvedLabel>)> deliver);

}  // namespace lgpu::multilabel
