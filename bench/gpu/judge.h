#pragma once

// The quality of a model, computed apart from its training and in float64.

#include <span>

#include "data/multilabel_model.h"
#include "gpu/trainers.h"

namespace lgpu::kit {

// By plain loops, which share nothing with any solver. The labels must be 1 and -1.
Quality judge(const Task& task, std::span<const double> weights);

// Objectives add up, and the worst gradient counts. Of many outputs or labels, some from the first to the
// last stand for all, but a task with an array gets the whole objective.
Quality judge_model(const Task& task, const double* weights, std::span<const int> classes);
Quality judge_labels(const Task& task, const MultilabelModel& model);

}  // namespace lgpu::kit
