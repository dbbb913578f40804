// Highway compiles this file once for each instruction set.

#include "solvers/descent/panel_product.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "math/instruction_sets.h"
#include "math/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "solvers/descent/panel_product.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lgpu::descent::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls use(value), where value(e) is the row's entry e as a T.
template <class T, class Stored, class Use>
HWY_INLINE void with_values(const RowMatrix::Stored& row, const Use& use) {
  const auto* values = static_cast<const Stored*>(row.values);
  if (values == nullptr) return use([](std::size_t) HWY_ATTR { return T{1}; });
  use([=](std::size_t e) HWY_ATTR { return static_cast<T>(values[e]); });
}

// Two sets of sums take turns, so that an addition need not wait for the last. Meanwhile it fetches the
// weights of about as many entries of the `next` row.
template <class T, class Index, class Value>
HWY_INLINE void multiply_row(const RowMatrix::Stored& row, const RowMatrix::Stored& next, const Value& value,
                             const T* panel, T* products) {
  constexpr hn::CappedTag<T, kPanelVectors> d;
  constexpr std::size_t kLanes = hn::MaxLanes(d);
  constexpr std::size_t kParts = kPanelVectors / kLanes;
  const auto* columns = static_cast<const Index*>(row.columns);
  const auto* ahead = static_cast<const Index*>(next.length > 0 ? next.columns : row.columns);
  const std::size_t last_ahead = (next.length > 0 ? next.length : row.length) - HotEntries::kGroup;
  hn::Vec<decltype(d)> sums[2][kParts];
  for (std::size_t part = 0; part < kParts; ++part) sums[0][part] = sums[1][part] = hn::Zero(d);
  for (std::size_t first = 0; first < row.length; first += HotEntries::kGroup) {
    const Index* soon = ahead + std::min(first, last_ahead);
#pragma GCC unroll 4
    for (std::size_t e = 0; e < HotEntries::kGroup; ++e) {
      __builtin_prefetch(panel + std::size_t{soon[e]} * kPanelVectors);
      const T* weights = panel + std::size_t{columns[first + e]} * kPanelVectors;
      const auto values = hn::Set(d, value(first + e));
#pragma GCC unroll 8
      for (std::size_t part = 0; part < kParts; ++part)
        sums[e % 2][part] = hn::MulAdd(values, hn::LoadU(d, weights + part * kLanes), sums[e % 2][part]);
    }
  }
  for (std::size_t part = 0; part < kParts; ++part)
    hn::StoreU(hn::Add(sums[0][part], sums[1][part]), d, products + part * kLanes);
}

template <class T, class Index>
void multiply_sparse_as(const RowMatrix& x, Range rows, const T* panel, T* scores) {
  RowMatrix::Stored next = x.stored(rows.first);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const RowMatrix::Stored row = std::exchange(next, x.stored(std::min(rows.first + i + 1, x.rows - 1)));
    T products[kPanelVectors];
    with_values<T, T>(
        row, [&](const auto& value) HWY_ATTR { multiply_row<T, Index>(row, next, value, panel, products); });
    for (std::size_t v = 0; v < kPanelVectors; ++v) scores[v * rows.size() + i] = products[v];
  }
}

template <class T>
void multiply_sparse(const RowMatrix& x, Range rows, const T* panel, T* scores) {
  if (x.short_columns) return multiply_sparse_as<T, std::uint16_t>(x, rows, panel, scores);
  multiply_sparse_as<T, std::uint32_t>(x, rows, panel, scores);
}

template <class Index, class Value>
HWY_INLINE void add_row(const RowMatrix::Stored& row, const Value& value, const float* scales, float* panel) {
  constexpr hn::CappedTag<float, kPanelVectors> d;
  constexpr std::size_t kLanes = hn::MaxLanes(d);
  constexpr std::size_t kParts = kPanelVectors / kLanes;
  const auto* columns = static_cast<const Index*>(row.columns);
  hn::Vec<decltype(d)> by[kParts];
  for (std::size_t part = 0; part < kParts; ++part) by[part] = hn::LoadU(d, scales + part * kLanes);
  for (std::size_t first = 0, end = row.length; first < end; first += HotEntries::kGroup) {
#pragma GCC unroll 4
    for (std::size_t e = 0; e < HotEntries::kGroup; ++e) {
      float* weights = panel + std::size_t{columns[first + e]} * kPanelVectors;
      const auto values = hn::Set(d, value(first + e));
#pragma GCC unroll 8
      for (std::size_t part = 0; part < kParts; ++part) {
        float* some = weights + part * kLanes;
        hn::StoreU(hn::MulAdd(values, by[part], hn::LoadU(d, some)), d, some);
      }
    }
  }
}

// Replaces the scores by the changes of the signed dual variables. Returns whether the row matters anywhere.
// It is a rough IntervalDual::step() for the two hinges. That one must be exact, as proofs rest on its
// bounds.
HWY_INLINE bool step_lanes(const PanelLoss& loss, PanelRow& row, float* scores, PanelSums& sums) {
  constexpr float kTiny = 1e-18F;  // keeps the steps finite where a cost is 0 or a row is empty
  constexpr hn::CappedTag<float, kPanelVectors> d;
  constexpr hn::RebindToUnsigned<decltype(d)> bits;
  static constexpr std::uint32_t kBits[kPanelVectors] = {1,   2,   4,    8,    16,   32,   64,    128,
                                                         256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  const auto zero = hn::Zero(d), one = hn::Set(d, 1), half = hn::Set(d, 0.5F);
  const auto add_to = [&](float* to, auto more)
                          HWY_ATTR { hn::StoreU(hn::Add(hn::LoadU(d, to), more), d, to); };
  bool matters = false;
  for (std::size_t at = 0; at < kPanelVectors; at += hn::MaxLanes(d)) {
    const auto is_positive =
        hn::RebindMask(d, hn::TestBit(hn::Set(bits, row.positive_in), hn::LoadU(bits, kBits + at)));
    const auto sign = hn::IfThenElse(is_positive, one, hn::Neg(one));
    const auto side = hn::IfThenElse(is_positive, hn::LoadU(d, loss.positive_costs + at),
                                     hn::LoadU(d, loss.negative_costs + at));
    const auto cost = hn::Max(hn::Mul(side, hn::Set(d, row.weight)), hn::Set(d, kTiny));
    const auto ridge = loss.is_squared ? hn::Div(half, cost) : zero;
    const auto curvature = hn::Add(ridge, hn::Set(d, std::max(row.squares, kTiny)));
    const auto dual = hn::LoadU(d, row.duals + at);
    const auto excess = hn::NegMulAdd(sign, hn::LoadU(d, scores + at), one), error = hn::Max(excess, zero);
    const auto slope = hn::NegMulAdd(dual, ridge, excess);
    auto next = hn::Max(hn::Add(dual, hn::Div(slope, curvature)), zero);
    if (!loss.is_squared) next = hn::Min(next, cost);
    if (loss.only_looks) next = dual;
    const auto change = hn::Sub(next, dual);
    hn::StoreU(next, d, row.duals + at);
    hn::StoreU(hn::Mul(sign, change), d, scores + at);

    const auto row_loss = hn::Mul(cost, loss.is_squared ? hn::Mul(error, error) : error);
    add_to(sums.gaps + at, hn::NegMulAdd(dual, hn::Mul(half, hn::Add(excess, slope)), row_loss));
    add_to(sums.gains + at, hn::Mul(change, hn::NegMulAdd(hn::Mul(half, change), curvature, slope)));
    add_to(sums.support_costs + at, hn::IfThenElseZero(hn::Gt(next, zero), cost));
    matters |= !hn::AllFalse(d, hn::Or(hn::Gt(dual, zero), hn::Gt(excess, hn::Set(d, -loss.near_margin))));
  }
  return matters;
}

template <class Stored, class Index>
PanelSums step_as(const RowMatrix& x, const PanelLoss& loss, std::span<PanelRow> rows, float* panel) {
  constexpr std::size_t kAhead = 4;
  PanelSums sums{};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const RowMatrix::Stored& later = rows[std::min(i + kAhead, rows.size() - 1)].stored;
    const RowMatrix::Stored& next = rows[std::min(i + 1, rows.size() - 1)].stored;
    const auto* start = static_cast<const char*>(later.values != nullptr ? later.values : later.columns);
    for (std::size_t line = 0; line < 3; ++line) __builtin_prefetch(start + line * kCacheLine);
    for (std::size_t line = 0; line < 2; ++line)
      __builtin_prefetch(static_cast<const char*>(later.columns) + line * kCacheLine);
    PanelRow& row = rows[i];
    bool matters = false;
    with_values<float, Stored>(row.stored, [&](const auto& value) HWY_ATTR {
      float scores[kPanelVectors];
      multiply_row<float, Index>(row.stored, next, value, panel, scores);
      matters = step_lanes(loss, row, scores, sums);
      if (matters && !loss.only_looks) add_row<Index>(row.stored, value, scores, panel);
    });
    if (row.stored.values == nullptr) std::fill_n(panel + x.columns() * kPanelVectors, kPanelVectors, 0);
    if (matters || row.positive_in != 0) rows[sums.kept++] = row;
  }
  return sums;
}

PanelSums step(const RowMatrix& x, const PanelLoss& loss, std::span<PanelRow> rows, float* panel) {
  if (x.precision == Precision::kDouble) return step_as<double, std::uint32_t>(x, loss, rows, panel);
  if (x.short_columns) return step_as<float, std::uint16_t>(x, loss, rows, panel);
  return step_as<float, std::uint32_t>(x, loss, rows, panel);
}

}  // namespace lgpu::descent::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "math/dispatch.h"

namespace lgpu::descent {

template <class T>
void multiply_panel(const RowMatrix& x, Range rows, const T* panel, std::size_t count, T* scores) {
  static const auto sparse = LGPU_VERSIONS(multiply_sparse<T>).front();
  if (!x.dense) return sparse(x, rows, panel, scores);
  const auto* values = static_cast<const T*>(x.stored(rows.first).values);
  cpu::kernels<T>().multiply({values, rows.size(), x.width, x.width, nullptr, rows.size() * x.width},
                             {panel, count, x.width, x.width}, scores, rows.size());
}

PanelSums step_on_panel(const RowMatrix& x, const PanelLoss& loss, std::span<PanelRow> rows, float* panel) {
  static const auto fastest = LGPU_VERSIONS(step).front();
  return fastest(x, loss, rows, panel);
}

template void multiply_panel(const RowMatrix&, Range, const float*, std::size_t, float*);
template void multiply_panel(const RowMatrix&, Range, const double*, std::size_t, double*);

}  // namespace lgpu::descent
#endif
