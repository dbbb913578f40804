#pragma once

// Where solvers/descent/working_sets.h meets the options: for many classes here, and for many labels in
// multilabel/.

#include <cstddef>
#include <memory>
#include <span>

#include "linear/method.h"
#include "linear/method_choice.h"
#include "solvers/descent/working_sets.h"

namespace lgpu {

// For so many problems, with so many positive rows in all.
bool working_sets_pay(std::size_t problems, std::size_t positives, std::size_t columns);
// Whether the rows have heavy columns or a free bias, on which descent crawls.
bool has_block(RowSource& rows, const TrainOptions& options);

// Its threads are those that so many problems can keep busy.
DataShape survey_for_problems(RowSource& rows, std::size_t problems, const TrainOptions& options);
// X for working sets and their screen. With `exact` its values are float64 in any case.
std::shared_ptr<const descent::RowMatrix> pack_for_screen(RowSource& rows, const DataShape& shape,
                                                          const TrainOptions& options, PackedCopies* kept,
                                                          bool exact = false);

descent::LabelTask label_task(const TrainOptions& options, std::span<const double> row_weights, int threads);
descent::LabelProblem label_problem(const descent::Sides& sides, double smaller_side_share,
                                    const TrainOptions& options);
Convergence convergence_of(const descent::LabelSolution& solution);

// Solves many classes on working sets, and leaves to the general method what they do not suit. It cannot
// start warm. The arguments must outlive it.
std::unique_ptr<Method> make_working_set_method(const TrainingSet& set, const TrainOptions& options,
                                                Observer& observer);

}  // namespace lgpu
