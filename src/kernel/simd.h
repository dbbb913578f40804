#pragma once

// The CPU's inner loops, in the best instruction set that it has.

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernel/function.h"
#include "kernel/steps.h"

namespace lgpu::kernel {

inline constexpr std::size_t kPanelLanes = 64;
inline constexpr std::size_t kTileRows = 48;
inline constexpr std::size_t kStepUnit = 32;  // StepArrays are padded to a multiple of it

// Up to kPanelLanes rows side by side, so that a vector holds one column of several. Spare lanes are 0.
//
// Dense: strips of Loops::strip lanes, each of them column after column. Two columns of multiples take the
// place of one. Sparse: kPanelLanes values for each column that a row has, after as many zeros for all other
// columns.
template <class T>
struct Panel {
  const View<T>& from;
  std::span<const std::uint32_t> rows;
  const T* values;
  const std::uint32_t* places;  // if sparse: where each column's values begin, in units of kPanelLanes
  const T* norms;
};

// A tile is [up to kTileRows targets][kPanelLanes], and aligned to a cache line.
template <class T>
struct Loops {
  std::size_t strip;
  bool takes_multiples;  // see Format::unit
  // tile[i][lane] = K(targets[i], panel.rows[lane]). Spare lanes get finite values, or stay as they are.
  void (*fill_tile)(const View<T>& x, std::span<const std::uint32_t> targets, const Panel<T>& panel, T* tile);
  // sums[i * stride] += tile[i] . weights, over at least `lanes`
  void (*weigh_tile)(const T* tile, std::size_t rows, std::size_t lanes, const T* weights, double* sums,
                     std::size_t stride);
  // sums[i] += weight * values[i]
  void (*add_row)(const T* values, std::size_t count, double weight, double* sums);
  // The same for four at once, which come from memory faster.
  void (*add_four_rows)(const T* const* rows, std::size_t count, const double* weights, double* sums);
  // The two loops of take_steps().
  Choice (*update)(const StepArrays<T>& arrays, int group, T step, std::size_t rose, std::size_t fell);
  Choice (*partner)(const StepArrays<T>& arrays, int group, const Choice& up);
};

template <class T>
const Loops<T>& loops();

}  // namespace lgpu::kernel
