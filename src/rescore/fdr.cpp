#include "rescore/fdr.h"

#include <atomic>
#include <bit>
#include <functional>

#include "rescore/pep.h"

namespace lgpu::rescore {
namespace {

// How many decoys a list with this many targets may hold; negative if even none is too many.
std::ptrdiff_t most_decoys(std::size_t targets, const FdrRule& rule) {
  const auto passes = [&](std::ptrdiff_t decoys) {
    const double rate = static_cast<double>(decoys) / static_cast<double>(targets);
    return rule.or_equal ? rate <= rule.fdr : rate < rule.fdr;
  };
  auto decoys = static_cast<std::ptrdiff_t>(rule.fdr * static_cast<double>(targets)) + 1;
  while (decoys >= 0 && !passes(decoys)) --decoys;
  return decoys - static_cast<std::ptrdiff_t>(rule.added_decoys);
}

std::size_t count_above(std::span<const float> scores, float bound, int threads) {
  std::atomic<std::size_t> total = 0;
  for_each_part(scores.size(), threads, [&](std::size_t /*part*/, Range range) {
    std::uint32_t count = 0;
    for (const float score : scores.subspan(range.first, range.size())) count += score > bound ? 1 : 0;
    total += count;
  });
  return total;
}

// At least the `count` highest scores, in any order. A sample tells roughly where they end.
std::vector<float> highest(std::span<const float> scores, std::size_t count, int threads) {
  constexpr std::size_t kSampleRank = 64;
  const std::size_t one_in = divide_up(2 * count, kSampleRank);
  if (one_in > 1 && scores.size() > kSampleRank * one_in) {
    std::vector<float> sample;
    for (std::size_t i = 0; i < scores.size(); i += one_in) sample.push_back(scores[i]);
    std::nth_element(sample.begin(), sample.begin() + kSampleRank, sample.end(), std::greater());
    const float bound = sample[kSampleRank];
    std::vector<float> found;
    for (const std::uint32_t i :
         select_rows(scores.size(), threads, [&](std::size_t i) { return scores[i] > bound; })) {
      found.push_back(scores[i]);
    }
    if (found.size() >= count) return found;
    if (count_above(scores, std::nextafter(bound, -INFINITY), threads) >= count) {
      found.resize(count, bound);
      return found;
    }
  }
  return {scores.begin(), scores.end()};
}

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

// Mix-max (Keich, Kertesz-Farkas and Noble, 2015). With pi0 = 1 it is (decoys + 1) / targets.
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
    const double fdr = std::min(1.0, (pi0 * (decoys + 1) + outscored) / std::max(targets, 1.0));
    std::fill_n(&ranking.q_values[ties.first], ties.size(), fdr);
  });
  for (std::size_t i = ranking.size(); i-- > 1;) {
    ranking.q_values[i - 1] = std::min(ranking.q_values[i - 1], ranking.q_values[i]);
  }
}

}  // namespace

// A bound on the targets bounds the decoys, whose last score bounds the targets again. That settles on the
// answer, nearly always within a few steps.
Accepted accept(std::span<const float> targets, std::span<const float> decoys, const FdrRule& rule,
                int threads) {
  constexpr int kStepsBeforeSorting = 100;
  Accepted accepted{targets.size(), -INFINITY};
  std::vector<float> best_decoys, sorted_targets;
  for (int step = 0; accepted.targets > 0; ++step) {
    const std::ptrdiff_t allowed = most_decoys(accepted.targets, rule);
    if (allowed < 0) break;
    if (allowed >= std::ssize(decoys)) return accepted;
    if (step == 0) best_decoys = highest(decoys, allowed + 1, threads);
    if (step < kStepsBeforeSorting) {
      std::nth_element(best_decoys.begin(), best_decoys.begin() + allowed, best_decoys.end(), std::greater());
      best_decoys.resize(allowed + 1);
    } else if (step == kStepsBeforeSorting) {
      std::sort(best_decoys.begin(), best_decoys.end(), std::greater());
      sorted_targets.assign(targets.begin(), targets.end());
      std::sort(sorted_targets.begin(), sorted_targets.end());
    }
    accepted.above = best_decoys[allowed];
    const std::size_t count =
        sorted_targets.empty()
            ? count_above(targets, accepted.above, threads)
            : sorted_targets.end() -
                  std::upper_bound(sorted_targets.begin(), sorted_targets.end(), accepted.above);
    if (count == accepted.targets) return accepted;
    accepted.targets = count;
  }
  return {};
}

std::size_t Ranking::targets_up_to(double q_value) const {
  const auto end = std::upper_bound(q_values.begin(), q_values.end(), q_value);
  return std::count(is_target.begin(), is_target.begin() + (end - q_values.begin()), 1);
}

Ranking rank(std::span<const std::uint32_t> items, FunctionRef<Entrant(std::uint32_t item)> entrant,
             int threads) {
  std::vector<Entrant> entrants(items.size());
  Ranking ranking;
  ranking.items = order_by(items.size(), threads, [&](std::size_t i) {
    const auto bits = std::bit_cast<std::uint32_t>((entrants[i] = entrant(items[i])).score);
    return bits >> 31 != 0 ? bits : bits ^ 0x7FFFFFFF;  // falls as the score rises
  });
  ranking.scores.resize(items.size());
  ranking.is_target.resize(items.size());
  for_each_row(items.size(), threads, [&](std::size_t place) {
    const std::uint32_t i = ranking.items[place];
    ranking.items[place] = items[i];
    ranking.scores[place] = entrants[i].score;
    ranking.is_target[place] = entrants[i].is_target ? 1 : 0;
  });
  return ranking;
}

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

void estimate_errors(Ranking& ranking, bool mix_max, int threads, Observer& observer) {
  ranking.q_values.assign(ranking.size(), 1);
  ranking.peps.assign(ranking.size(), 1);
  const double targets = ranking.targets();
  if (targets == 0) return;
  if (mix_max) ranking.pi0 = estimate_pi0(ranking, targets, observer);
  set_q_values(ranking, targets);
  const double decoys = ranking.size() - targets;
  set_peps(ranking, mix_max && decoys > 0 ? ranking.pi0 * targets / decoys : 1, threads);
}

}  // namespace lgpu::rescore
