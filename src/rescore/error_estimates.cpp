#include "rescore/error_estimates.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "rescore/pep.h"

namespace lgpu::rescore {
namespace {

// Calls visit(ties, targets among them) for each run of equal scores, from the best down.
template <class Visit>
void for_each_tie(const Ranking& ranking, const Visit& visit) {
  for (Range ties; ties.last < ranking.size();) {
    std::size_t targets = 0;
    for (ties.first = ties.last;
         ties.last < ranking.size() && ranking.scores[ties.last] == ranking.scores[ties.first];) {
      targets += ranking.is_target[ties.last++];
    }
    visit(ties, targets);
  }
}

// Storey's estimate, from the share of targets with a p-value above lambda. Of the lambdas, it takes the one
// with the least squared error that a bootstrap of up to 1,000 targets would show; that has a closed form.
double estimate_pi0(const Ranking& ranking, double all_targets, Observer& observer) {
  constexpr std::size_t kLambdas = 101;
  constexpr double kStep = 0.005;
  const double all_decoys = ranking.size() - all_targets;
  std::vector<double> shares;  // for lambda = kStep, 2 kStep and so on
  double targets = 0, decoys = 0;
  for_each_tie(ranking, [&](Range ties, std::size_t tied_targets) {
    const double tied_decoys = ties.size() - tied_targets;
    const double p_value = (decoys + tied_decoys / 2 + 1) / (all_decoys + 1);
    while (shares.size() < kLambdas && p_value >= kStep * (shares.size() + 1) && targets < all_targets) {
      shares.push_back(1 - targets / all_targets);
    }
    targets += tied_targets;
    decoys += tied_decoys;
  });
  if (shares.empty()) {
    observer.warn("nearly all targets beat nearly all decoys, so pi0 is unknown and taken as 1");
    return 1;
  }
  const auto width = [&](std::size_t i) { return 1 - kStep * (i + 1); };
  double least = INFINITY;
  for (std::size_t i = 0; i < shares.size(); ++i) least = std::min(least, shares[i] / width(i));
  std::pair<double, double> best(INFINITY, 1);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const double pi0 = shares[i] / width(i);
    const double variance =
        shares[i] * (1 - shares[i]) / std::min(all_targets, 1000.0) / (width(i) * width(i));
    best = std::min(best, {variance + (pi0 - least) * (pi0 - least), pi0});
  }
  return std::min(best.second, 1.0);
}

// A list ends just above a decoy, so it has too few of them: by one, if items are independent. But the
// matches of a wrong peptide come together, all as targets or all as decoys. So this is how many items the
// peptide of a wrong one has, on average. Only the best decoys show that: further down, more of each peptide
// have come in.
double items_per_wrong_peptide(const Ranking& ranking, std::span<const std::uint32_t> sequences) {
  constexpr std::size_t kBestDecoys = 14;  // in simulations, fewer let errors through and more lose hits
  std::vector<std::uint32_t> best;
  for (std::size_t i = 0; i < ranking.size() && best.size() < kBestDecoys; ++i) {
    if (ranking.is_target[i] == 0) best.push_back(sequences[ranking.items[i]]);
  }
  double items = 0;
  for (const std::uint32_t sequence : best) items += std::count(best.begin(), best.end(), sequence);
  return best.empty() ? 1 : items / static_cast<double>(best.size());
}

// Mix-max (Keich, Kertesz-Farkas and Noble, 2015). With pi0 = 1 it is (decoys + added decoys) / targets.
void set_q_values(Ranking& ranking, double all_targets) {
  const double pi0 = ranking.pi0;
  double targets = 0, decoys = 0;
  double outscored = 0;  // spectra whose true peptide is expected to have lost to a wrong one
  for_each_tie(ranking, [&](Range ties, std::size_t tied_targets) {
    const double tied_decoys = ties.size() - tied_targets;
    if (pi0 < 1 && tied_decoys > 0) {
      const double decoys_left = ranking.size() - all_targets - decoys;
      outscored += tied_decoys * std::clamp((all_targets - targets) / decoys_left - pi0, 0.0, 1 - pi0);
    }
    targets += tied_targets;
    decoys += tied_decoys;
    const double fdr =
        std::min(1.0, (pi0 * (decoys + ranking.added_decoys) + outscored) / std::max(targets, 1.0));
    std::fill_n(&ranking.q_values[ties.first], ties.size(), fdr);
  });
  for (std::size_t i = ranking.size(); i-- > 1;) {
    ranking.q_values[i - 1] = std::min(ranking.q_values[i - 1], ranking.q_values[i]);
  }
}

}  // namespace

bool decoys_are_given_away(const Ranking& ranking) {
  constexpr std::size_t kEnough = 200;
  const std::size_t targets = ranking.targets(), decoys = ranking.size() - targets;
  if (std::min(targets, decoys) < kEnough) return false;
  std::size_t low_targets = 0;  // below the median decoy
  for (std::size_t i = ranking.size(), low_decoys = 0; 2 * low_decoys < decoys;) {
    ++(ranking.is_target[--i] != 0 ? low_targets : low_decoys);
  }
  return 100 * low_targets < std::min(targets, decoys);
}

void estimate_q_values(Ranking& ranking, const ErrorMethod& method, Observer& observer) {
  ranking.q_values.assign(ranking.size(), 1);
  const double targets = ranking.targets();
  if (targets == 0) return;
  if (method.mix_max) ranking.pi0 = estimate_pi0(ranking, targets, observer);
  if (!method.sequences.empty()) ranking.added_decoys = items_per_wrong_peptide(ranking, method.sequences);
  set_q_values(ranking, targets);
}

void estimate_errors(Ranking& ranking, const ErrorMethod& method, int threads, Observer& observer) {
  estimate_q_values(ranking, method, observer);
  ranking.peps.assign(ranking.size(), 1);
  const double targets = ranking.targets(), decoys = ranking.size() - targets;
  if (targets == 0) return;
  set_peps(ranking, method.mix_max && decoys > 0 ? ranking.pi0 * targets / decoys : 1, threads);
}

}  // namespace lgpu::rescore
