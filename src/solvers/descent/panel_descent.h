#pragma once

// A start for the problems of working_sets.h. Labels share most of their support vectors, which are the rows
// that lie furthest from the usual one. So a panel of problems descends on the union of their working sets,
// in float32, and one visit to a row serves them all. Nothing here needs to be exact: any dual variables
// within their bounds are a valid start.

#include <cstdint>
#include <span>
#include <vector>

#include "solvers/descent/panel_product.h"
#include "solvers/descent/working_set.h"

namespace lgpu::descent {

// One thread's.
class PanelDescent {
 public:
  explicit PanelDescent(const SharedRows& shared)
      : shared_(shared), panel_(shared.x.width * kPanelVectors), marks_(shared.x.rows) {}

  // Takes the first turn of up to kPanelVectors problems on sparse rows. `pulse` is called after each pass.
  void start(std::span<WorkingSet> problems, TurnScratch& scratch, FunctionRef<void()> pulse);

 private:
  struct Lane {
    double bound = 0;  // about the dual objective
    double gap = 0;
    double outside_loss = 0;  // that the last sweep met
    bool expects_rows = false;
  };

  PanelRow row_of(std::uint32_t row, std::uint32_t positive_in) const;
  void choose_first_members();
  void admit_outsiders(bool only_looks);
  void descend(int most_passes, FunctionRef<void()> pulse);
  void hand_over(TurnScratch& scratch, FunctionRef<void()> pulse);

  const SharedRows& shared_;
  Buffer<float> panel_;
  Buffer<std::uint16_t> marks_;  // by row, with room for a bit for each problem; all 0 between uses
  std::vector<PanelRow> members_;

  // Of the running call.
  std::span<WorkingSet> problems_;
  PanelLoss loss_{};
  std::vector<Lane> lanes_;
  Shuffler shuffler_{0};
  int passes_ = 0;
};

}  // namespace lgpu::descent
