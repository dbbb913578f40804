#pragma once

// The binary problems that make up one model, and where their solutions are kept.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernel/folds.h"
#include "kernel/formulations.h"
#include "kernel/groups.h"
#include "kernel/matrix.h"

namespace lgpu::kernel {

// What all models of a job are trained from.
struct TrainingData {
  std::span<const double> labels;
  const Options& options;
  Resources& resources;
  RankRows shard;
  std::vector<Group> groups = group_rows(labels, options, resources.observer);
  Magnitudes magnitudes{groups, labels, options};
  Packed packed = pack_shard();
  FoldDrawer drawer{options.seed};

  Packed pack_shard() const;
};

// If both are the same, that group stands against all others, if there are any.
struct ClassPair {
  std::size_t positive, negative;
};

// A row has a home for each problem that it has a part in: `per_row` of them, row after row.
struct Problems {
  Problems(const TrainingData& data, std::vector<Group> kept);

  const Options& options;
  const std::span<const double> labels;
  const std::vector<Group> groups;
  const bool one_vs_all;
  const std::size_t per_row;
  std::vector<ClassPair> pairs;

  std::size_t all_homes() const { return labels.size() * per_row; }
  // These two are in the order of the problem's variables.
  std::vector<std::size_t> homes_of(const ClassPair& problem) const;
  std::vector<Example> examples_of(const ClassPair& problem) const;

  // Throws if some problem has no solution.
  void check_nu() const;
};

struct Solutions {
  std::vector<Outcome> outcomes;  // of each problem, at the model's scale
  // At each home:
  Buffer<double> values;     // the coefficient
  Buffer<double> decisions;  // the decision value that probabilities are fitted to, if they are wanted
};

}  // namespace lgpu::kernel
