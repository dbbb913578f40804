#include "comm/communicator.h"

#include <numeric>
#include <stdexcept>

#include "core/stopwatch.h"

namespace lgpu {

std::vector<std::size_t> Communicator::starts_of(std::size_t count, Topic topic) {
  std::vector<std::size_t> starts(size_ + 1);
  starts[rank_ + 1] = count;
  sum(std::span(starts), topic);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

void Communicator::send(int to, Bytes bytes, Topic topic) {
  if (to == rank_) return to_self_.push_back(std::move(bytes));
  count(topic, {bytes.size(), 1}, [&] { start_send(to, std::move(bytes)); });
}

void Communicator::finish_sends(Topic topic) {
  if (size_ > 1) count(topic, {}, [&] { wait_for_sends(); });
}

bool Communicator::has_message(int from) { return has_own_message(from) || probe(from); }

Communicator::Message Communicator::receive(int from, Topic topic) {
  Message message;
  if (has_own_message(from)) {
    message = {rank_, std::move(to_self_.front())};
    to_self_.pop_front();
  } else {
    count(topic, {}, [&] { message = wait_for_message(from); });
  }
  return message;
}

Communicator::Message Communicator::wait_for_message(int /*from*/) {
  throw std::logic_error("a process on its own waits for a message that it has not sent");
}

void Communicator::collective(Topic topic, std::size_t bytes, FunctionRef<void()> call) {
  if (size_ > 1 && bytes > 0) count(topic, {bytes, 1}, call);
}

void Communicator::count(Topic topic, Traffic more, FunctionRef<void()> call) {
  Stopwatch stopwatch;
  call();
  more.seconds = stopwatch.lap();
  traffic_[topic] += more;
}

}  // namespace lgpu
