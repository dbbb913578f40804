#include "solvers/descent/l1_batches.h"

#include <algorithm>

#include "core/random.h"
#include "core/threads.h"
#include "solvers/descent/loops.h"

namespace lgpu::descent {
namespace {

constexpr std::size_t kLeastBatches = 16;
constexpr std::size_t kLeastBatchEntries = 1 << 15;  // which repay two parallel regions
constexpr std::size_t kMostHandEntries = 1 << 17;    // in a batch, so that what is posted stays in the cache

bool is_shorter(const Coordinate* a, const Coordinate* b) {
  return a->entries != b->entries ? a->entries < b->entries : a < b;
}

void fetch_ahead(const SharedProducts& model, std::span<Coordinate* const> next) {
  constexpr std::size_t kAhead = 10;
  if (next.size() > kAhead) {
    __builtin_prefetch(&next[kAhead]->column);
    __builtin_prefetch(&next[kAhead]->overlap);
  }
  model.expect(next);
}

}  // namespace

void VisitSums::operator+=(const VisitSums& more) {
  fall += more.fall;
  curvature += more.curvature;
  overlap += more.overlap;
  violation += more.violation;
  light_violation += more.light_violation;
  worst = std::max(worst, more.worst);
}

Batches::Batches(SharedProducts& model, std::size_t rows, std::uint64_t seed)
    : model_(model),
      rows_(rows),
      hands_(model.parts()),
      salt_(mix_bits(seed)),
      least_batches_(kLeastBatches) {}

template <class Task>
void Batches::on_each_hand(const Task& task) {
  parallel_for_brief(static_cast<int>(hands_.size()), hands_.size(),
                     [&](std::size_t part) { task(hands_[part], part); });
}

void Batches::Hand::tidy() {
  std::erase(members, nullptr);
  shorts = entries = short_entries = 0;
  for (const Coordinate* at : members) {
    entries += at->entries;
    if (at->entries > kShortColumn) continue;
    ++shorts;
    short_entries = entries;
  }
}

std::size_t Batches::entries(bool only_short) const {
  std::size_t sum = only_short ? 0 : long_.entries;
  for (const Hand& hand : hands_) sum += only_short ? hand.short_entries : hand.entries;
  return sum;
}

// Columns of one sign all shift the scores' mean, so a batch should have little more than one entry in each
// row.
std::size_t Batches::batches_for(std::size_t work, bool only_short) const {
  constexpr std::size_t kMostByRows = 64;
  const std::size_t affordable = work / kLeastBatchEntries + 1;
  const std::size_t least = only_short ? std::min(least_batches_ / 2, affordable) : least_batches_;
  const std::size_t by_rows = std::min({2 * work / (3 * rows_), kMostByRows, affordable});
  return std::max({least, by_rows, work / (hands_.size() * kMostHandEntries)});
}

bool Batches::deal(std::span<Coordinate> coordinates, const Coordinate* left_out) {
  const std::size_t all = sum_by_index(coordinates.size(), static_cast<int>(hands_.size()),
                                       [&](std::size_t i) { return std::size_t{coordinates[i].entries}; });
  if (std::min(all / kLeastBatchEntries, coordinates.size()) < least_batches_) {
    least_batches_ = std::max(kLeastBatches, least_batches_ - least_batches_ / 8);
    return false;
  }
  const std::size_t long_column = model_.begin_sharing();
  const auto is_single = [](const Coordinate& at) { return at.entries == 1; };
  const auto singles =
      static_cast<std::size_t>(std::ranges::partition_point(coordinates, is_single) - coordinates.begin());
  deal_singles(coordinates.first(singles), left_out);
  coordinates = coordinates.subspan(singles);
  on_each_hand([&](Hand& hand, std::size_t part) {
    hand.members.clear();
    hand.batch.clear();  // for the long ones
    for_each_dealt(coordinates.size(), hands_.size(), part, [&](std::size_t i) {
      Coordinate* at = &coordinates[i];
      if (at != left_out) (at->entries >= long_column ? hand.batch : hand.members).push_back(at);
    });
    const auto is_short = [](const Coordinate* at) { return at->entries <= kShortColumn; };
    std::sort(std::ranges::partition_point(hand.members, is_short), hand.members.end(), is_shorter);
    hand.tidy();
  });
  long_.members.clear();
  for (const Hand& hand : hands_)
    long_.members.insert(long_.members.end(), hand.batch.begin(), hand.batch.end());
  std::ranges::sort(long_.members, is_shorter);
  long_.tidy();
  return true;
}

void Batches::deal_singles(std::span<Coordinate> singles, const Coordinate* left_out) {
  on_each_hand([&](Hand& hand, std::size_t part) {
    hand.singles_by_part.resize(hands_.size());
    for (std::vector<Coordinate*>& some : hand.singles_by_part) some.clear();
    const Range own = even_part(singles.size(), hands_.size(), part);
    for (Coordinate& at : singles.subspan(own.first, own.size())) {
      if (&at != left_out) hand.singles_by_part[model_.part_of(at.column)].push_back(&at);
    }
  });
  on_each_hand([&](Hand& hand, std::size_t part) {
    hand.singles.clear();
    for (const Hand& from : hands_)
      hand.singles.insert(hand.singles.end(), from.singles_by_part[part].begin(),
                          from.singles_by_part[part].end());
  });
}

// Columns that occur in the same one row are copies of each other. Visited in turn, the first takes the
// weight and the others stay at 0, whereas batches would spread it over all.
VisitSums Batches::move_singles(Visit visit) {
  on_each_hand([&](Hand& hand, std::size_t /*part*/) {
    hand.sums = {};
    std::size_t kept = 0;
    for (std::size_t i = 0; i < hand.singles.size(); ++i) {
      fetch_ahead(model_, std::span(hand.singles).subspan(i));
      Coordinate& at = *hand.singles[i];
      const double before = at.step;
      if (visit(at, model_.product(at.column), hand.sums)) hand.singles[kept++] = &at;
      if (at.step == before) continue;
      hand.sums.overlap += at.overlap * (at.step - before);
      model_.move(at.column, at.step - before);
    }
    hand.singles.resize(kept);
  });
  VisitSums sums;
  for (const Hand& hand : hands_) sums += hand.sums;
  return sums;
}

// Each run of members gives one to each batch, starting at a random one. So all batches are about equal work,
// and each sweep has other ones.
void Batches::draw(Hand& hand, const Turn& turn, std::size_t number) {
  hand.batch.clear();
  hand.places.clear();
  hand.moved.clear();
  hand.sums = {};
  const std::size_t count = turn.only_short ? hand.shorts : hand.members.size();
  // From the end, so that the incomplete run has the shortest.
  for (std::size_t run = divide_up(count, turn.batches); run-- > 0;) {
    std::size_t offset =
        turn.batch + ((mix_bits(turn.salt + (number << 32) + run) >> 32) * turn.batches >> 32);
    offset = run * turn.batches + (offset < turn.batches ? offset : offset - turn.batches);
    if (offset >= count) continue;
    hand.places.push_back(count - 1 - offset);
    hand.batch.push_back(hand.members[count - 1 - offset]);
  }
}

void Batches::visit_member(Hand& hand, std::size_t i, double product, std::size_t sender, Visit visit) {
  Coordinate& at = *hand.batch[i];
  const double before = at.step;
  if (!visit(at, product, hand.sums)) hand.members[hand.places[i]] = nullptr;
  const double change = at.step - before;
  if (change == 0) return;
  // deliver() tells how s'X'DXs has grown, which is by d'X'DXd + 2 d'X'DXs.
  hand.sums.curvature += change * (at.damping * change - 2 * product);
  hand.sums.overlap += at.overlap * change;
  hand.moved.push_back({&at, change});
  model_.post(sender, at.column, change);
}

VisitSums Batches::move_batch(const Turn& turn, Visit visit) {
  draw(long_, turn, hands_.size());
  on_each_hand([&](Hand& hand, std::size_t part) {
    if (turn.fills_rows) model_.fetch_rows(part);
    hand.partial_products.resize(long_.batch.size());
    model_.partial_products(long_.batch, part, hand.partial_products);
    draw(hand, turn, part);
    model_.clear_posts(part);
    for (std::size_t i = 0; i < hand.batch.size(); ++i) {
      fetch_ahead(model_, std::span(hand.batch).subspan(i));
      visit_member(hand, i, model_.product(hand.batch[i]->column), part, visit);
    }
  });
  std::vector<double>& products = long_.partial_products;
  products.assign(long_.batch.size(), 0);
  for (const Hand& hand : hands_) {
    for (std::size_t i = 0; i < products.size(); ++i) products[i] += hand.partial_products[i];
  }
  for (std::size_t i = 0; i < products.size(); ++i) visit_member(long_, i, products[i], 0, visit);
  on_each_hand([&](Hand& hand, std::size_t part) {
    if (turn.fills_rows) model_.fetch_rows(part);
    hand.sums.curvature += model_.deliver(part, 1);
  });
  VisitSums sums = long_.sums;
  for (const Hand& hand : hands_) sums += hand.sums;
  return sums;
}

void Batches::shorten_batch(double share) {
  const auto take_back = [&](const Hand& hand) {
    for (const auto& [at, change] : hand.moved) at->step += (share - 1) * change;
  };
  take_back(long_);
  on_each_hand([&](const Hand& hand, std::size_t part) {
    take_back(hand);
    model_.deliver(part, share - 1);
  });
}

VisitSums Batches::sweep(bool only_short, Visit visit, Judge judge) {
  VisitSums total = move_singles(visit);
  judge(total);  // which keeps all, as these sums have no curvature
  const std::size_t work = entries(only_short);
  if (work == 0) return total;
  const std::size_t batches = batches_for(work, only_short);
  salt_ = mix_bits(salt_);
  std::size_t shortened = 0;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    const VisitSums sums =
        move_batch({batch, batches, only_short, 2 * work >= batches * rows_, salt_}, visit);
    total += sums;
    const double share = judge(sums);
    if (share == 1) continue;
    shorten_batch(share);
    ++shortened;
  }
  on_each_hand([](Hand& hand, std::size_t /*part*/) { hand.tidy(); });
  long_.tidy();
  if (only_short) return total;
  if (4 * shortened > batches) {
    least_batches_ = std::max(least_batches_, std::min(2 * batches, work / kLeastBatchEntries + 1));
  } else if (shortened == 0) {
    least_batches_ = std::max(kLeastBatches, least_batches_ - least_batches_ / 8);
  }
  return total;
}

}  // namespace lgpu::descent
