#pragma once

// The benchmark of all that `rescore` does between reading and writing, with its default options.

#include <cstddef>
#include <string_view>

#include "gpu/linear_part.h"

namespace lgpu::kit {

inline constexpr std::string_view kRescorePart = "rescore";
inline constexpr double kFullMatches = 50e6;

struct Rescored {
  double preparing_seconds = 0, learning_seconds = 0, statistics_seconds = 0;
  std::size_t accepted = 0, wrong = 0;  // targets at q <= 0.01, and those of them that are
  DeviceUse use;

  double seconds() const { return preparing_seconds + learning_seconds + statistics_seconds; }
};

// Draws so many matches first. Throws as train_with_product() does.
Rescored rescore_matches(std::size_t rows, Device device, int threads, const GpuOptions& gpus = {});

Section measure_rescore(const Settings& settings);

}  // namespace lgpu::kit
