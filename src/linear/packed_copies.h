#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <typeindex>
#include <utility>
#include <vector>

namespace lgpu {

// Packings of one matrix, kept from one training to the next. Many threads may share it.
class PackedCopies {
 public:
  // The kept T of this variant (its precision, say) if it was made with the same settings, which are all
  // else that it depends on, such as the bias and the thread count. If not, make() gives a T to replace it.
  // Trainings that still use the old one keep it alive.
  template <class T, class Make>
  std::shared_ptr<const T> find_or_make(int variant, const std::vector<double>& settings, const Make& make) {
    const std::lock_guard lock(mutex_);
    Copy& copy = copies_[{typeid(T), variant}];
    if (!copy.data || copy.settings != settings) {
      copy = {settings, nullptr};
      copy.data = std::make_shared<const T>(make());
    }
    return std::static_pointer_cast<const T>(copy.data);
  }

 private:
  struct Copy {
    std::vector<double> settings;
    std::shared_ptr<const void> data;
  };

  std::mutex mutex_;
  std::map<std::pair<std::type_index, int>, Copy> copies_;
};

}  // namespace lgpu
