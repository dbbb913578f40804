#pragma once

#include <string>
#include <vector>

#include "comm/communicator.h"
#include "core/observer.h"
#include "factor/ratings.h"
#include "factor/vectors.h"
#include "io/output_file.h"

namespace lgpu::factor {

// A rating is the product of its user's and its item's vectors, or the mean if either has none.
struct Model {
  float mean = 0;
  BySide<std::vector<Node>> ids;  // ascending, of the nodes that have vectors
  BySide<Vectors> vectors;        // of them all, or after training of this rank's even_part() of them
};

inline float dot(std::span<const float> p, std::span<const float> q) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t c = 0; c < p.size(); ++c) sum += p[c] * q[c];
  return sum;
}

// LIBMF's model files. Reading throws FileError if one is damaged or cut short.
Model read_model(const std::string& path);
// All ranks turn their vectors into text. Only the root has a file.
void write_model(const Model& model, OutputFile* file, int threads, Communicator& ranks, Observer& observer);

// Sums over the edges that have a rating.
struct Errors {
  std::size_t count = 0;
  double absolute = 0, squared = 0;

  Errors& operator+=(const Errors& more) {
    return *this = {count + more.count, absolute + more.absolute, squared + more.squared};
  }
};

// Writes a line for each edge.
Errors write_predictions(const Model& model, const Ratings& ratings, OutputFile& file, int threads);

}  // namespace lgpu::factor
