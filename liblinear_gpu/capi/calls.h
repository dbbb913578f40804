#pragma once

// The work behind linear.h, in the engine's types and in the two structs that are the same in every release.

#include <cstddef>

#include "data/model.h"
#include "linear/options.h"

struct feature_node;
struct problem;

namespace lgpu::capi {

Model train_problem(const problem& source, const TrainOptions& options);

// The caller supplies the bias feature, so any index that has weights counts.
double predict_nodes(const ModelView& view, const feature_node* nodes, double* decision_values);
double predict_nodes(const ModelView& view, const feature_node* nodes);
double predict_probabilities(const ModelView& view, const feature_node* nodes, double* probabilities);

// The weight in the decision function of class `label_index`, or 0 if there is no such class.
double weight_for_class(const ModelView& view, std::size_t weight_row, int label_index);

void save(const ModelView& view, const char* path);
Model load(const char* path);

}  // namespace lgpu::capi
