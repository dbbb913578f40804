#pragma once

// Races lbfgs.py to the objective that the product has reached.

#include <string>
#include <vector>

#include "gpu/trainers.h"

namespace lgpu::kit {

struct TorchRace {
  std::string skipped;  // why; empty if it ran
  bool reached = false;
  double seconds = 0, objective = 0;
  int evaluations = 0;
};

// `start` are the words that start the script. The task needs its array, and classes that count from 0.
// Throws Error if the script fails.
TorchRace race_torch(const std::vector<std::string>& start, const Task& task, double goal, double seconds);

}  // namespace lgpu::kit
