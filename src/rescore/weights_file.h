#pragma once

// Percolator's file of weights. After three comments, each model has a line of names, one of weights for the
// normalised features, and one for the raw features. The last column, m0, is the bias.

#include <span>
#include <string>

#include "core/observer.h"
#include "rescore/features.h"

namespace lgpu::rescore {

std::string weights_file_text(std::span<const std::string> names, std::span<const Weights> models,
                              const Normalisation& normalisation);

// The first model's weights for the raw features, matched to `names`. Throws FileError.
Weights read_raw_weights(const std::string& path, std::span<const std::string> names, Observer& observer);

}  // namespace lgpu::rescore
