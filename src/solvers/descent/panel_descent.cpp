#include "solvers/descent/panel_descent.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lgpu::descent {

void PanelDescent::start(std::span<WorkingSet> problems, TurnScratch& scratch, FunctionRef<void()> pulse) {
  constexpr int kMostSweeps = 4, kPassesInTurn = 12;
  problems_ = problems;
  lanes_.assign(problems.size(), {});
  shuffler_ = Shuffler(mix_bits(shared_.task.seed));
  passes_ = 0;
  loss_.is_squared = describe(shared_.task.loss).smooth;
  loss_.near_margin = static_cast<float>(kNearMargin);
  for (std::size_t lane = 0; lane < kPanelVectors; ++lane) {
    const Sides& sides = problems[std::min(lane, problems.size() - 1)].sides();
    loss_.positive_costs[lane] = static_cast<float>(sides.positive_cost);
    loss_.negative_costs[lane] = static_cast<float>(sides.negative_cost);
  }
  for (WorkingSet& each : problems) each.begin(scratch);
  std::ranges::fill(panel_, 0);
  choose_first_members();
  descend(kFirstPasses, pulse);
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    admit_outsiders(/*only_looks=*/sweep > 0);
    descend(kPassesInTurn, pulse);
    if (sweep > 0 && std::ranges::none_of(lanes_, &Lane::expects_rows)) break;
  }
  hand_over(scratch, pulse);
}

PanelRow PanelDescent::row_of(std::uint32_t row, std::uint32_t positive_in) const {
  return {.stored = shared_.x.stored(row),
          .squares = static_cast<float>(shared_.x.squares(row)),
          .weight = static_cast<float>(shared_.weight(row)),
          .row = row,
          .positive_in = positive_in};
}

void PanelDescent::choose_first_members() {
  std::size_t most_positives = 0;
  for (std::size_t lane = 0; lane < kPanelVectors; ++lane) {
    const std::span positives = problems_[std::min(lane, problems_.size() - 1)].sides().positives;
    for (const std::uint32_t row : positives) marks_[row] |= 1U << lane;
    most_positives = std::max(most_positives, positives.size());
  }
  members_.clear();
  for (std::size_t rank = 0; rank < shared_.unusual.size(); ++rank) {
    const std::uint32_t row = shared_.unusual[rank];
    if (marks_[row] != 0 || rank < spare_rows(most_positives)) members_.push_back(row_of(row, marks_[row]));
  }
  std::ranges::fill(marks_, 0);
}

// Visits all other rows once, in the order in which they are stored. Without steps the first sweep would
// admit nearly all. But steps on negative rows alone lower all scores for a while, and so hide rows that
// matter.
void PanelDescent::admit_outsiders(bool only_looks) {
  PanelLoss loss = loss_;
  loss.only_looks = only_looks;
  constexpr std::size_t kRowsAtOnce = 256;
  for (const PanelRow& member : members_) marks_[member.row] = 1;
  for (Lane& lane : lanes_) lane.outside_loss = 0;
  for (std::uint32_t row = 0; row < shared_.x.rows;) {
    const std::size_t before = members_.size();
    for (; row < shared_.x.rows && members_.size() < before + kRowsAtOnce; ++row) {
      if (std::exchange(marks_[row], 0) == 0 && shared_.weight(row) > 0) members_.push_back(row_of(row, 0));
    }
    const PanelSums sums = step_on_panel(shared_.x, loss, std::span(members_).subspan(before), panel_.data());
    members_.resize(before + sums.kept);
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
      lanes_[lane].outside_loss += sums.gaps[lane];
      lanes_[lane].bound += sums.gains[lane];
    }
  }
}

void PanelDescent::descend(int most_passes, FunctionRef<void()> pulse) {
  constexpr double kFinestGap = 1e-7;  // as a share: float32 sees no further
  const bool is_first = passes_ == 0;
  const int limit = shared_.task.most_passes;
  std::vector<double> last(lanes_.size());
  for (bool goes_on = true; goes_on && most_passes-- > 0 && (limit == 0 || passes_ < limit); ++passes_) {
    shuffler_.shuffle(std::span(members_));
    const PanelSums sums = step_on_panel(shared_.x, loss_, members_, panel_.data());
    members_.resize(sums.kept);
    goes_on = is_first;
    for (std::size_t number = 0; number < lanes_.size(); ++number) {
      Lane& lane = lanes_[number];
      lane.bound += sums.gains[number];
      lane.gap = gap_after_pass(sums.gaps[number], std::exchange(last[number], sums.gaps[number]));
      const double goal = std::max(problems_[number].gap_goal(lane.bound, sums.support_costs[number]),
                                   kFinestGap * lane.bound);
      const double for_now = turn_goal(goal, lane.outside_loss, lane.bound);
      lane.expects_rows = for_now > goal;
      goes_on |= lane.gap > for_now;
    }
    pulse();
  }
}

void PanelDescent::hand_over(TurnScratch& scratch, FunctionRef<void()> pulse) {
  std::ranges::sort(members_, {}, &PanelRow::row);
  std::vector<WorkingSet::RowDual> duals(members_.size() + 1);
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    std::size_t count = 0;
    for (const PanelRow& member : members_) {
      duals[count] = {member.row, member.duals[lane]};
      count += member.duals[lane] != 0;
    }
    if (std::isfinite(lanes_[lane].bound + lanes_[lane].gap)) {
      problems_[lane].start_from(std::span(duals).first(count), lanes_[lane].gap, passes_, scratch);
    } else {
      problems_[lane].start_alone(scratch, pulse);
    }
  }
}

}  // namespace lgpu::descent
